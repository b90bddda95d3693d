"""The points at which a round can hold its activity, on the cluster. `held_link.py` has those on the link."""

import shutil
from collections import Counter
from contextlib import contextmanager
from typing import NamedTuple

from tests.lab.machines import file_on

# Where a point is: on the link, around a Slurm command of the login node or of a job's node, or in a job's program.
LINK, LOGIN, NODE, PROGRAM = "link", "login", "node", "program"

_POINT = """#!/bin/sh
cd "${0%/*}/points" 2>/dev/null || exit 0
echo "$*" >>passed
read -r count name 2>/dev/null <chosen || exit 0
[ "$name" = "$*" ] && [ "$(grep -cxF "$*" passed)" -ge "$count" ] && mkdir reached 2>/dev/null || exit 0
while [ -e chosen ]; do sleep 0.05; done
"""
# A query from the login node changes nothing, and the daemon makes them at times of its own.
_WRAPPER = """#!/bin/sh
case {place}:"$*" in *--test-only* | login:*show* | login:ping) exec /usr/bin/{command} "$@" ;; esac
{point} {place} before {command}
/usr/bin/{command} "$@"
status=$?
{point} {place} after {command}
exit $status
"""


class Step(NamedTuple):
    name: str  # it starts with the place
    count: int  # 1 for the first time that it is passed

    def __str__(self):
        return f"{self.name} ({self.count})"


def place_of(point):
    return point.name.split()[0] if isinstance(point, Step) else LINK


class ClusterPoints:
    """A program passes one by running `~/point PLACE WORDS`. The home is not on a disk that fills."""

    def __init__(self, user):
        self._folder = user.home / "points"

    def watch(self, hold_at=None):
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir(exist_ok=True)
        self._folder.chmod(0o777)
        if hold_at:
            (self._folder / "chosen").write_text(f"{hold_at.count} {hold_at.name}\n")

    @property
    def steps(self):
        passed = self._folder / "passed"
        counts = Counter(passed.read_text().splitlines() if passed.exists() else [])
        return [Step(name, count + 1) for name in sorted(counts) for count in range(counts[name])]

    @property
    def is_holding(self):
        return (self._folder / "reached").exists() and (self._folder / "chosen").exists()

    def let_go(self):
        (self._folder / "chosen").unlink(missing_ok=True)


@contextmanager
def on_cluster(user):
    """Slurm's commands are wrapped as a site would wrap them, from /usr/local/bin."""
    scripts = {user.home / "point": _POINT}
    for host, place in (("login", LOGIN), ("gpu1", NODE)):
        for command in ("sbatch", "scancel", "scontrol"):
            text = _WRAPPER.format(place=place, command=command, point=f"/home/{user.name}/point")
            scripts[file_on(host, f"/usr/local/bin/{command}")] = text
    for path, text in scripts.items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
    try:
        yield ClusterPoints(user)
    finally:
        for path in scripts:
            path.unlink()
