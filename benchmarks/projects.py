"""A locked project with a package of its own."""

import itertools
import shlex
import statistics

from benchmarks.measuring import lab_laptop, report, seconds
from tests.acceptance.projects import MAIN, uv, write_thesis
from tests.lab.machines import run

UNPROVEN = ("--proof", "none", "--no-monitor")


def locked(rounds=5):
    with lab_laptop(packages=["rsync"]) as laptop:
        laptop.work_in("thesis")
        write_thesis(laptop.write)
        laptop.write("provision.yaml", "cluster: login\nenv: {requirements: uv.lock}\n")
        python = laptop.json(*UNPROVEN)["env_python"]
        ssh = ["ssh", "-F", str(laptop.user.ssh_config)]

        def by_hand():
            run("rsync", "-a", "-e", shlex.join(ssh), f"{laptop.cwd}/", "login:thesis")
            cache = "UV_CACHE_DIR=~/.provision/package-cache/uv"
            run(
                *ssh,
                "login",
                f"cd thesis && {cache} {python.removesuffix('python')}uv sync --python {python}",
            )

        by_hand()
        ours, theirs = [], []
        for patch in range(rounds):
            uv(laptop.cwd, "lock", "-P", f"tabulate==0.8.{9 - patch}")
            sides = [(ours, lambda: laptop.run(*UNPROVEN)), (theirs, by_hand)]
            for times, action in sides[:: 1 if patch % 2 else -1]:  # whichever is first fills the cache
                times.append(seconds(action))
        report(
            "one locked package changed",
            statistics.median(ours),
            "rsync, then ssh uv sync",
            statistics.median(theirs),
        )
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
