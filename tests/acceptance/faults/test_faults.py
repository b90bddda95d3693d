"""One mishap at a random moment of one activity, and then the same command again.

A round's number is its seed. FAULT_ROUNDS names the rounds to run, such as 0-199 or 17.
"""

import json
import os
import random
import time
from dataclasses import dataclass
from itertools import zip_longest

import pytest

from tests.acceptance.faults.activities import ACTIVITIES, Provision
from tests.acceptance.jobs import Submitter
from tests.acceptance.laptop import Laptop
from tests.lab import volumes
from tests.lab.topology import STATE

FIRST, _, LAST = os.environ.get("FAULT_ROUNDS", "1-4").partition("-")
NOT_YET = 75
pytestmark = pytest.mark.xdist_group("faults")  # the rounds share a user


def _pairs():
    """The activities take turns, so that even a few rounds meet each. Provisioning is long, so it is rarer."""
    lists = [
        [
            (kind, mishap)
            for mishap in [*kind.MISHAPS[start:], *kind.MISHAPS[:start]] * (1 if kind is Provision else 2)
        ]
        for start, kind in enumerate(ACTIVITIES)
    ]
    return [pair for turn in zip_longest(*lists) for pair in turn if pair]


PAIRS = _pairs()


@dataclass
class Rig:
    site: Submitter
    mishap: object = None

    @property
    def laptop(self):
        return self.site.laptop

    @property
    def user(self):
        return self.site.user

    @property
    def scratch(self):
        return STATE / "scratch" / self.user.name

    @property
    def root(self):
        return self.scratch / "provision"

    def again(self, *arguments):
        """As the user would: once, or for as long as it says "not yet"."""
        for _ in range(5):
            command = self.laptop.start_json(*arguments)
            stdout, stderr = command.communicate(timeout=900)
            if command.returncode != NOT_YET:
                break
            time.sleep(3)
        return command.returncode, stdout, stderr

    def wait(self, job):
        return json.loads(self.again("wait", job, "--timeout", "200s")[1])["state"]


@pytest.fixture(scope="module")
def rig(lab, program, tmp_path_factory):
    """One user lives through all the rounds, so that what one leaves behind can trip the next."""
    user = lab.add_user()
    with (
        volumes.mounted(STATE / "scratch" / user.name),
        volumes.mounted(tmp_path_factory.mktemp("l")) as folder,
    ):
        laptop = Laptop(folder, user)
        laptop.environment["PATH"] += f":{program.parent}"
        laptop.playbook("site", host="login", root="/scratch/{user}/provision")
        yield Rig(Submitter(laptop, "site").monitor())
        laptop.close()
    lab.remove_user(user)


def title(number):
    activity, mishap = PAIRS[number % len(PAIRS)]
    return f"{number}-{activity.__name__.lower()}-{mishap.__name__}"


@pytest.mark.parametrize("number", range(int(FIRST), int(LAST or FIRST) + 1), ids=title)
def test_nothing_is_lost_doubled_or_half_built(rig, number, record_property):
    chance, (kind, rig.mishap) = random.Random(number), PAIRS[number % len(PAIRS)]
    activity = kind(rig, f"round{number}", chance)

    command = rig.laptop.start_json(*activity.arguments)
    time.sleep(chance.uniform(0, activity.seconds))
    rig.mishap(rig, command, chance)
    stdout, stderr = command.communicate(timeout=900)
    record_property("first_status", command.returncode)
    assert "unexpectedly" not in stderr, stderr

    if not stdout.endswith("}\n") or "error" in json.loads(stdout):
        status, stdout, stderr = rig.again(*activity.arguments)
        assert status == 0, stderr
    rig.laptop.run("daemon", "start")
    activity.check(json.loads(stdout))
    assert not [*rig.root.rglob("*.part-*")]
