"""A locked project with a package of its own."""

import itertools
import shlex
import statistics
from functools import partial

from benchmarks.measuring import lab_laptop, plain_ssh, report, seconds, shared_ssh
from tests.acceptance.projects import MAIN, uv, write_thesis
from tests.lab.machines import run

UNPROVEN = ("--proof", "none", "--no-monitor")
CHANGES = [
    *(f"tabulate=={release}" for release in ("0.8.9", "0.8.8", "0.8.7", "0.9.0", "0.10.0")),
    *(f"iniconfig=={release}" for release in ("2.1.0", "2.0.0", "1.1.1", "1.0.1")),
]


def locked():
    with lab_laptop(packages=["rsync"]) as laptop, shared_ssh(laptop) as shared:
        laptop.work_in("thesis")
        write_thesis(laptop.write)
        laptop.write("provision.yaml", "cluster: login\nenv: {requirements: uv.lock}\n")
        python = laptop.json(*UNPROVEN)["env_python"]

        def by_hand(ssh, folder):
            run("rsync", "-a", "-e", shlex.join(ssh), f"{laptop.cwd}/", f"login:{folder}")
            sync = f"{python.removesuffix('python')}uv sync --python {python}"
            run(*ssh, "login", f"cd {folder} && UV_CACHE_DIR=~/.provision/package-cache/uv {sync}")

        sides = [
            partial(laptop.run, *UNPROVEN),
            partial(by_hand, plain_ssh(laptop), "plain"),
            partial(by_hand, shared, "shared"),
        ]
        for side in sides:
            side()
        times = {side: [] for side in sides}
        for turn, change in enumerate(CHANGES):
            uv(laptop.cwd, "lock", "-P", change)
            for side in sides[turn % 3 :] + sides[: turn % 3]:  # whichever is first fills the cache
                times[side].append(seconds(side))
        ours, plain, held = map(statistics.median, times.values())
        report("one locked package changed", ours, "rsync, then ssh uv sync", plain)
        report("the same", ours, "with a ControlMaster", held)
        _edits(laptop)


def _edits(laptop):
    edits = itertools.count()

    def submit_after_editing(name):
        laptop.write(name, MAIN.format(next(edits)))
        laptop.run("submit", "--no-monitor", "--begin=now+1hour", "--", "train")

    pairs = [
        [
            seconds(lambda name=name: submit_after_editing(name))
            for name in ("src/thesis/__init__.py", "script.py")
        ]
        for _ in range(9)
    ]
    laptop.user.run("scancel --me")
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    report("submit after an edit to the project's package", ours, "after one to a plain script", theirs)
