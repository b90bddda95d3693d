"""Each figure beside its peer's, in one run: python -m benchmarks [NAME...]. All but `help` need the lab."""

import shutil
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.acceptance.laptop import COMMAND, Laptop
from tests.lab import lifecycle, mirror
from tests.lab.lab import Lab
from tests.lab.machines import run

INSTALLER = "Miniconda3-latest-Linux-x86_64.sh"
BY_HAND = Path(__file__).with_name("by_hand.sh")


def seconds(action, repeats=1):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def report(what, ours, peer, theirs):
    print(f"{what}: {ours:.2f} s; {peer}: {theirs:.2f} s; ratio {ours / theirs:.2f}", flush=True)


def help_text():
    fab = Path(COMMAND).with_name("fab")
    ours, theirs = (seconds(lambda each=each: run(each, "--help"), repeats=21) for each in (COMMAND, fab))
    report("provision --help", ours, "fab --help", theirs)


def install():
    """Both sides get the same installer and the same torch, and each starts from an empty home."""
    if reason := lifecycle.why_not():
        sys.exit(reason)
    with ExitStack() as undo:
        if not lifecycle.is_up():
            lifecycle.up()
            undo.callback(lifecycle.down)
        miniconda = mirror.serve_installer("miniconda", INSTALLER)
        laptop = Laptop(Path(undo.enter_context(tempfile.TemporaryDirectory())), Lab().add_user())
        undo.callback(laptop.close)
        laptop.playbook("lab", host="login", mirrors={"miniconda": miniconda})

        def provision():
            return laptop.json("--cluster", "lab", "--proof", "cpu", "--no-monitor")

        ours = seconds(provision)
        again = seconds(provision, repeats=5)
        build = provision()["build"]
        shutil.rmtree(laptop.user.home / ".provision")

        user = Lab().add_user()
        undo.callback(shutil.rmtree, user.home / "miniconda3", ignore_errors=True)
        values = f"INSTALLER={miniconda}/{INSTALLER} TORCH={build['torch']} PYTHON={build['python']}"
        theirs = seconds(lambda: user.run(f"{values}\n{BY_HAND.read_text()}"))
        report("empty home to proven environment", ours, "the same steps by hand", theirs)
        check = "miniconda3/envs/mine/bin/python -c 'import torch, torchvision'"
        report(
            "a run that changes nothing", again, "ssh and import torch", seconds(lambda: user.run(check), 5)
        )


BENCHMARKS = {"help": help_text, "install": install}

if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
    sys.exit(f"there is no benchmark {min(unknown)}; choose from {', '.join(BENCHMARKS)}")
for name in sys.argv[1:] or BENCHMARKS:
    BENCHMARKS[name]()
