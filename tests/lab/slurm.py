"""Slurm with munge: the controller on the login node, and two compute nodes. And a few Lmod modules."""

import os
from contextlib import contextmanager
from functools import partial

from tests.lab.machines import file_on, on, start_on, wait_until
from tests.lab.topology import HOSTS, STATE

_CONFIG = f"""
ClusterName=lab
SlurmctldHost=login({HOSTS["login"].bridge})
SlurmUser=root
AuthType=auth/munge
StateSaveLocation=/var/spool/slurmctld
SlurmdSpoolDir=/var/spool/slurmd
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/srv/lab/software/mail
AuthInfo=cred_expire=5
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=512
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
ReturnToService=2
GresTypes=gpu
SlurmdParameters=config_overrides
NodeName=gpu1 CPUs=16 RealMemory=64000 Gres=gpu:gtx1060:2
NodeName=gpu2 CPUs=16 RealMemory=64000 Gres=gpu:a100:2
PartitionName=gtx1060 Nodes=gpu1 MaxTime=8:00:00 Default=YES
PartitionName=a100 Nodes=gpu2 MaxTime=2-00:00:00
PartitionName=mixed Nodes=gpu1,gpu2 MaxTime=4:00:00
"""
_MODULES = {
    "python/system.lua": 'prepend_path("PATH", "/srv/lab/software/python/bin")\n',
    "cuda/11.4.lua": 'prepend_path("LD_LIBRARY_PATH", "/srv/lab/software/cuda/lib64")\n',
}


def start():
    _add_modules()
    (mail := STATE / "shared/software/mail").write_text('#!/bin/sh\necho "$@" >>/var/log/lab/mail.log\n')
    mail.chmod(0o755)
    on("login", "touch /var/log/lab/mail.log")
    key = os.urandom(128)
    for host in HOSTS.values():
        if host.slurm:
            on(host.name, "mkdir -p /run/munge /var/lib/munge /var/spool/slurmctld /var/spool/slurmd")
            file_on(host.name, "/etc/munge/munge.key").write_bytes(key)
            file_on(host.name, "/etc/slurm/slurm.conf").write_text(_CONFIG)
            on(host.name, "chown -R 0:0 /etc/munge; chmod 600 /etc/munge/munge.key")
            on(host.name, "munged --log-file=/var/log/lab/munge.log </dev/null >/dev/null 2>&1")
    start_on("login", "slurmctld -D", "slurmctld")
    for host in HOSTS.values():
        if host.slurm and host.gpu:
            file_on(host.name, "/etc/slurm/gres.conf").write_text(
                f"Name=gpu Type={host.gpu} File=/dev/nvidia[0-1]\n"
            )
            start_slurmd(host.name)
    wait_until_idle()


def start_slurmd(name):
    start_on(name, "slurmd -D", "slurmd")


def restart_slurmd(name):
    """What a driver upgrade entails."""
    on(name, 'pid=$(cat /run/slurmd.pid); kill "$pid"; while [ -d "/proc/$pid" ]; do sleep 0.1; done')
    before = _start_time(name)
    start_slurmd(name)
    wait_until(lambda: _start_time(name) != before, f"{name} to register again")


@contextmanager
def only_as_a_module():
    """As on sites where `module load slurm` comes first."""
    commands, folder = "sbatch scancel scontrol sinfo squeue", "/srv/lab/software/slurm"
    (STATE / "shared/modules/slurm.lua").write_text(f'prepend_path("PATH", "{folder}")\n')
    on("login", f"mkdir -p {folder}; cd /usr/bin; mv {commands} {folder}")
    try:
        yield
    finally:
        on("login", f"cd {folder}; mv {commands} /usr/bin")


@contextmanager
def partition(name, settings):
    on("login", f"scontrol create PartitionName={name} {settings}")
    try:
        yield
    finally:
        on("login", f"scancel --partition={name}")
        deleted = partial(on, "login", f"scontrol delete PartitionName={name}", check=False)
        wait_until(lambda: deleted().returncode == 0, f"{name} to empty")


def mail_sent():
    return (HOSTS["login"].folder / "log" / "mail.log").read_text()


def wait_until_idle():
    wait_until(lambda: on("login", "sinfo -h -o %T", check=False).stdout.split() == ["idle"], "idle nodes")


def _start_time(name):
    return on("login", f"scontrol show node {name} | grep -o 'SlurmdStartTime=.*'").stdout


def _add_modules():
    shared = STATE / "shared"
    for folder in ("modules/python", "modules/cuda", "software/python/bin", "software/cuda/lib64"):
        (shared / folder).mkdir(parents=True)
    for name, text in _MODULES.items():
        (shared / "modules" / name).write_text(text)
    (shared / "software/python/bin/python3").symlink_to("/usr/bin/python3")
    # Like an old toolkit's, these cannot serve a newer wheel.
    for library in ("libnvJitLink.so.12", "libcudart.so.12"):
        (shared / "software/cuda/lib64" / library).write_text("too old")
