"""What can go wrong. Each is a context that lasts as long as the trouble, and yields whether it found its target."""

import signal
import threading
from collections.abc import Callable
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

from provision.core import records
from provision.core.platform import system
from tests.acceptance.faults.points import LINK, LOGIN, NODE, PROGRAM
from tests.lab import late_files, slurm_outages, volumes
from tests.lab.machines import on

LATE_BY_S = 3


@dataclass(frozen=True)
class Mishap:
    name: str
    strike: Callable
    places: tuple[str, ...]  # where it can matter
    is_outage: bool = False  # it goes on for a while after the activity is let go
    may_end_command: bool = True
    setting: Callable = lambda rig: nullcontext()  # for the whole of the activity


def mishap(*places, **options):
    return lambda strike: Mishap(strike.__name__, contextmanager(strike), places, **options)


def _kill_on(host, user, pattern):
    return on(host, f"kill -9 $(pgrep -u {user.name} {pattern})", check=False).returncode == 0


@mishap(LINK, LOGIN)
def cut_link(rig, command, chance):
    if chance.random() < 0.7 or not _kill_on("login", rig.user, "-x sshd"):
        rig.link.cut()
    yield True


@mishap(LINK, LOGIN)
def kill_command(rig, command, chance):
    is_running = command.poll() is None
    command.send_signal(chance.choice([signal.SIGKILL, signal.SIGINT]))
    yield is_running


@mishap(LINK, LOGIN)
def kill_daemon(rig, command, chance):
    record = records.load(rig.laptop.home / "state/daemon/daemon.json")
    if daemon := system.stamped_process(record.get("process")):
        daemon.kill()
    yield bool(daemon)


@mishap(PROGRAM, may_end_command=False)
def kill_agent(rig, command, chance):
    yield _kill_on("gpu1", rig.user, "-f 'sS -m provision_agen[t]'")


@mishap(LOGIN, NODE, PROGRAM, is_outage=True)
def restart_slurmctld(rig, command, chance):
    with slurm_outages.controller_down():
        yield True


@mishap(LOGIN, NODE, is_outage=True)
def fill_slurmctld_disk(rig, command, chance):
    with slurm_outages.full_spool("login"):
        yield True


@contextmanager
def _administrator(rig):
    def look_after():
        while not is_done.wait(1):
            slurm_outages.resume_and_release()

    is_done, thread = threading.Event(), threading.Thread(target=look_after)
    thread.start()
    try:
        yield
    finally:
        is_done.set()
        thread.join()
        slurm_outages.resume_and_release()


@mishap(LOGIN, NODE, is_outage=True, setting=_administrator)
def fill_slurmd_disk(rig, command, chance):
    with slurm_outages.full_spool("gpu1"):
        yield True


@mishap(LINK, LOGIN, NODE, PROGRAM, is_outage=True)
def fill_cluster_disk(rig, command, chance):
    yield from _full(rig.scratch)


@mishap(LINK, LOGIN, is_outage=True)
def fill_laptop_disk(rig, command, chance):
    yield from _full(rig.laptop_disk)


def _full(folder):
    volumes.fill(folder)
    try:
        yield True
    finally:
        volumes.make_room(folder)


def _late(rig):
    return late_files.shown_late(f"/scratch/{rig.user.name}", LATE_BY_S, "login", "gpu1")


@mishap(LOGIN, NODE, PROGRAM, may_end_command=False, setting=_late)
def show_files_late(rig, command, chance):
    """Only a name that was looked for is late, so the login node looks for the jobs' files while they are held."""
    rig.laptop.run("jobs", "--cluster", "site")
    yield True
