"""Slurm with munge: the controller on the login node, and two compute nodes. And a few Lmod modules."""

import os
import re
import shutil
import time
from contextlib import contextmanager
from functools import partial

from filelock import FileLock

from tests.lab import accounting, cgroups
from tests.lab.machines import HERE, file_on, on, start_on, wait_until
from tests.lab.topology import HOSTS, NUMBER, STATE

# Labs number their jobs apart, since a home can be copied from one to another.
_CONFIG = f"""
ClusterName=lab
SlurmctldHost=login({HOSTS["login"].bridge})
SlurmUser=root
AuthType=auth/munge
StateSaveLocation=/var/spool/slurmctld
SlurmdSpoolDir=/var/spool/slurmd
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
FirstJobId={NUMBER * 10_000 + 1}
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
JobSubmitPlugins=lua
JobAcctGatherType=jobacct_gather/linux
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=login
AccountingStorageTRES=gres/gpu
"""
_CGROUP_CONFIG = f"CgroupPlugin=cgroup/v1\nCgroupMountpoint={cgroups.MOUNT}\nConstrainDevices=yes\n"
RULES = re.findall(r"function rules\.(\w+)", (HERE / "job_submit.lua").read_text())
_GPU_TYPES = {host.name: host.gpu for host in HOSTS.values() if host.slurm and host.gpu}
_PARTITIONS = {
    "gtx1060": "Nodes=gpu1 MaxTime=8:00:00 Default=YES",
    "a100": "Nodes=gpu2 MaxTime=2-00:00:00",
    "mixed": "Nodes=gpu1,gpu2 MaxTime=4:00:00",
}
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
            on(host.name, "chown -R 0:0 /etc/munge; chmod 600 /etc/munge/munge.key")
            on(host.name, "munged --log-file=/var/log/lab/munge.log </dev/null >/dev/null 2>&1")
    for node in _GPU_TYPES if cgroups.are_available() else ():
        cgroups.attach(node)
        file_on(node, "/etc/slurm/cgroup.conf").write_text(_CGROUP_CONFIG)
    file_on("login", "/etc/slurm/rules").mkdir()
    shutil.copy(HERE / "job_submit.lua", file_on("login", "/etc/slurm"))
    accounting.start()
    _start_daemons(_GPU_TYPES, _PARTITIONS, {})


def _start_daemons(gpu_types, partitions, changes):
    """A type of None leaves the node's GPUs unnamed."""
    config = dict(line.split("=", 1) for line in _CONFIG.split())
    config["ProctrackType"] = "proctrack/cgroup" if cgroups.are_available() else "proctrack/linuxproc"
    lines = [f"{key}={value}\n" for key, value in (config | changes).items() if value is not None]
    lines += [
        f"NodeName={node} CPUs=16 RealMemory=64000 Gres=gpu{f':{kind}' if kind else ''}:2\n"
        for node, kind in gpu_types.items()
    ]
    lines += [f"PartitionName={name} {settings}\n" for name, settings in partitions.items()]
    for name in ("login", *gpu_types):
        file_on(name, "/etc/slurm/slurm.conf").write_text("".join(lines))
    start_on("login", "slurmctld -D", "slurmctld")
    for node, kind in gpu_types.items():
        gres = f"Name=gpu {f'Type={kind}' if kind else ''} File=/dev/nvidia[0-1]\n"
        file_on(node, "/etc/slurm/gres.conf").write_text(gres)
        start_on(node, "slurmd -D", "slurmd")
    wait_until_idle()


def _stop(host, daemon):
    on(host, f'pid=$(cat /run/{daemon}.pid); kill "$pid"; while [ -d "/proc/$pid" ]; do sleep 0.1; done')


def restart_slurmd(name):
    """What a driver upgrade entails."""
    _stop(name, "slurmd")
    before = _start_time(name)
    start_on(name, "slurmd -D", "slurmd")
    wait_until(lambda: _start_time(name) != before, f"{name} to register again")


def restart_controller(down_s):
    with FileLock(STATE / "slurmctld.lock"):
        _stop("login", "slurmctld")
        time.sleep(down_s)
        start_on("login", "slurmctld -D", "slurmctld")
        wait_until(lambda: on("login", "sinfo", check=False).returncode == 0, "slurmctld")


@contextmanager
def shaped(gpu_types=_GPU_TYPES, partitions=_PARTITIONS, **changes):
    """The same two nodes, as another site would have set them up. The changes are to slurm.conf; None drops a key."""

    def become(*shape):
        on("login", "squeue -h -a -o %A | xargs -r scancel")
        wait_until_idle()
        for node in _GPU_TYPES:
            _stop(node, "slurmd")
        _stop("login", "slurmctld")
        on("login", "rm -f /var/spool/slurmctld/node_state*")
        _start_daemons(*shape)

    try:
        become(gpu_types, partitions, changes)
        yield
    finally:
        become(_GPU_TYPES, _PARTITIONS, {})


def without_accounting():
    return shaped(AccountingStorageType=None, AccountingStorageHost=None, AccountingStorageTRES=None)


def accounts_enforced():
    """A job then needs an account and a QoS that its user has been given."""
    return shaped(AccountingStorageEnforce="associations,limits,qos")


def devices_constrained():
    """A job then sees only its own GPUs, numbered from 0. It needs `cgroups.are_available()`."""
    return shaped(TaskPlugin="task/cgroup")


def memory_enforced():
    """By Slurm's polling, not by the kernel: a job over its request is cancelled within a second or two."""
    return shaped(JobAcctGatherParams="OverMemoryKill", JobAcctGatherFrequency="task=1")


def set_rules(user, *rules):
    """From now on these, and no others, apply to the user's jobs. A refusal names the first that is broken."""
    assert set(rules) <= set(RULES), f"the rules are {RULES}"
    file_on("login", f"/etc/slurm/rules/{user.uid}").write_text("\n".join(rules))


def add_accounts(user, *accounts):
    """The first that a user is given is their default."""
    accounting.sacctmgr(f"add account {','.join(accounts)}")
    for account in accounts:
        accounting.sacctmgr(f"add user {user.name} account={account}")
        _wait_for_controller(f"users={user.name} flags=assoc", f"Account={account} UserName={user.name}(")


def add_qos(user, name, limits=""):
    """For a user who has an account. The limits are in sacctmgr's words, such as `MaxWall=60`."""
    accounting.sacctmgr(f"add qos {name}")
    if limits:
        accounting.sacctmgr(f"modify qos {name} set {limits}")
    accounting.sacctmgr(f"modify user {user.name} set qos+={name}")
    _wait_for_controller("flags=qos", f"QOS={name}(")


def _wait_for_controller(query, text):
    wait_until(
        lambda: text in on("login", f"scontrol show assoc_mgr {query}").stdout, f"slurmctld to know {text}"
    )


def forget(user):
    """The rules and accounts of a user whose name may be used again."""
    file_on("login", f"/etc/slurm/rules/{user.uid}").unlink(missing_ok=True)
    if accounting.sacctmgr(f"show user {user.name}"):
        accounting.sacctmgr(f"delete user {user.name}")


@contextmanager
def only_as_a_module():
    """As on sites where `module load slurm` comes first."""
    commands, folder = "sacct sacctmgr sbatch scancel scontrol sinfo squeue", "/srv/lab/software/slurm"
    (STATE / "shared/modules/slurm.lua").write_text(f'prepend_path("PATH", "{folder}")\n')
    on("login", f"mkdir -p {folder}; cd /usr/bin; mv {commands} {folder}")
    try:
        yield
    finally:
        on("login", f"cd {folder}; mv {commands} /usr/bin")


@contextmanager
def out_of_sight():
    """For another scheduler to take its place. Only root's PATH still has its commands."""
    commands, hosts = "sacct sacctmgr sbatch scancel scontrol sinfo squeue srun", ("login", *_GPU_TYPES)
    for host in hosts:
        on(host, f"cd /usr/bin; mv {commands} /usr/sbin")
    try:
        yield
    finally:
        for host in hosts:
            on(host, f"cd /usr/sbin; mv {commands} /usr/bin")


@contextmanager
def partition(name, settings):
    on("login", f"scontrol create PartitionName={name} {settings}")
    try:
        yield
    finally:
        on("login", f"scancel --partition={name}")
        deleted = partial(on, "login", f"scontrol delete PartitionName={name}", check=False)
        wait_until(lambda: deleted().returncode == 0, f"{name} to empty")


def hidden_partition(name="hidden"):
    """Every user may submit to it, but sinfo and squeue leave it out unless they are given --all."""
    return partition(name, "Nodes=gpu1,gpu2 MaxTime=4:00:00 Hidden=YES")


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
