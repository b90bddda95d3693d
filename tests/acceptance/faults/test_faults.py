"""One mishap at a recorded point of one activity, and then the same command again.

A round's number is its seed. FAULT_ROUNDS names the rounds to run, such as 0-999 or 17.
"""

import os
import random
from itertools import zip_longest

import pytest

from tests.acceptance.faults.activities import ACTIVITIES
from tests.acceptance.faults.points import place_of
from tests.acceptance.faults.rig import open_rig
from tests.acceptance.faults.trial import Trial
from tests.acceptance.local import open_release  # noqa: F401

FIRST, _, LAST = os.environ.get("FAULT_ROUNDS", "0-2").partition("-")
TRIES = 4
pytestmark = pytest.mark.xdist_group("faults")  # the rounds share a user


def _pairs():
    """The activities take turns, so that even a few rounds meet each."""
    lists = [
        [
            (kind, kind.MISHAPS[(start + turn) % len(kind.MISHAPS)])
            for turn in range(len(kind.MISHAPS) * kind.WEIGHT)
        ]
        for start, kind in enumerate(ACTIVITIES)
    ]
    return [pair for turn in zip_longest(*lists) for pair in turn if pair]


PAIRS = _pairs()


@pytest.fixture(scope="module")
def rig(lab, program, tmp_path_factory, request):
    user = lab.add_user()
    with open_rig(user, tmp_path_factory.mktemp("l"), program, request.getfixturevalue) as rig:
        rig.run("login", "site")
        yield rig
    lab.remove_user(user)


@pytest.fixture(scope="module")
def recorded():
    """The points of each activity's latest clean run."""
    return {}


def title(number):
    activity, mishap = PAIRS[number % len(PAIRS)]
    return f"{number}-{activity.__name__.lower()}-{mishap.name}"


def choose(points, mishap, chance):
    """A place first, or the link's many points would crowd out the cluster's few."""
    places = sorted({*map(place_of, points)})
    place = chance.choice([each for each in places if each in mishap.places] or places)
    return chance.choice([point for point in points if place_of(point) == place])


@pytest.mark.parametrize("number", range(int(FIRST), int(LAST or FIRST) + 1), ids=title)
def test_nothing_is_lost_doubled_or_half_built(rig, recorded, number, record_property):
    chance, (kind, mishap) = random.Random(number), PAIRS[number % len(PAIRS)]
    if kind not in recorded:
        recorded[kind] = Trial(rig, random.Random(kind.__name__)).run(kind, f"round{number}-clean").points
    for count in range(TRIES):
        trial = Trial(rig, chance, mishap, choose(recorded[kind], mishap, chance))
        print(f"{mishap.name} at {trial.point}")
        try:
            trial.run(kind, f"round{number}-{count}")
        finally:
            record_property(
                "fault", (kind.__name__, str(trial.point), trial.hit_live_work, trial.ended_command)
            )
        if trial.hit_live_work:
            break
        recorded[kind] = trial.points  # the point never came, so that was a clean run too
