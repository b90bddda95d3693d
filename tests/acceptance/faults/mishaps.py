"""What can go wrong. Each takes the rig, the command that is under way, and a source of chance."""

import signal
import time
from contextlib import suppress

from provision.core import records
from provision.core.platform import system
from tests.lab import slurm, volumes
from tests.lab.machines import on, wait_until

LONGEST_OUTAGE_S = 4


def cut_link(rig, command, chance):
    host = chance.choice(["bastion", "login"])
    on(host, f"kill -9 $(pgrep -u {rig.user.name} -x sshd)", check=False)


def kill_controller(rig, command, chance):
    command.send_signal(chance.choice([signal.SIGKILL, signal.SIGINT]))


def kill_daemon(rig, command, chance):
    record = records.load(rig.laptop.home / "state/daemon/daemon.json")
    if daemon := system.stamped_process(record.get("process")):
        daemon.kill()


def kill_agent(rig, command, chance):
    """As soon as there is one."""
    kill = f"kill -9 $(pgrep -u {rig.user.name} -f 'sS -m provision_agen[t]')"
    with suppress(TimeoutError):  # the job was over already
        wait_until(lambda: on("gpu1", kill, check=False).returncode == 0, "an agent", 6)


def restart_slurmctld(rig, command, chance):
    slurm.restart_controller(chance.uniform(0, LONGEST_OUTAGE_S))


def fill_cluster_disk(rig, command, chance):
    _fill_for_a_while(rig.scratch, chance)


def fill_laptop_disk(rig, command, chance):
    _fill_for_a_while(rig.laptop.folder, chance)


def _fill_for_a_while(folder, chance):
    volumes.fill(folder)
    time.sleep(chance.uniform(1, LONGEST_OUTAGE_S))
    volumes.make_room(folder)
