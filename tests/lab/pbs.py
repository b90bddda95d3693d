"""OpenPBS on Slurm's hosts. No registry has it, so it runs only where LAB_PBS names a copy of its /opt/pbs."""

import os
from contextlib import contextmanager

from tests.lab import slurm
from tests.lab.gridengine import NODES, name_login_by_its_bridge
from tests.lab.machines import file_on, on, run, wait_until
from tests.lab.topology import STATE

INSTALLED = os.environ.get("LAB_PBS")
SSH_TO_NODES = """
mkdir -m 700 .ssh; ssh-keygen -q -t ed25519 -N '' -f .ssh/id_ed25519
ssh-keyscan gpu1 gpu2 >.ssh/known_hosts 2>/dev/null
"""
_QUEUES = {"gtx1060": "8:00:00", "a100": "48:00:00", "mixed": "4:00:00"}


def admin(script, host="login", **options):
    return on(host, f"PATH=/opt/pbs/bin:/opt/pbs/sbin:$PATH; cd /tmp; {script}", **options)


@contextmanager
def in_place_of_slurm():
    if not (STATE / "shared/pbs").exists():
        _start()
    profiles = [file_on(host, "/etc/profile.d/pbs.sh") for host in ("login", *NODES)]
    for profile in profiles:
        profile.write_text("export PATH=$PATH:/opt/pbs/bin\n")
    try:
        with slurm.out_of_sight():
            yield
    finally:
        admin("qselect | xargs -r qdel -W force", check=False)
        for profile in profiles:
            profile.unlink()


def _start():
    run("cp", "-a", INSTALLED, STATE / "shared/pbs")
    for host in ("login", *NODES):
        name_login_by_its_bridge(host)
        _install_on(host, is_server=host == "login")
    wait_until(lambda: admin("qstat -B", check=False).returncode == 0, "the server")
    lines = [
        "create resource gpu_model,Qlist type=string_array,flag=h",
        "create resource ngpus type=long,flag=nh",
    ]
    for name, limit in _QUEUES.items():
        settings = f"enabled=true,started=true,resources_max.walltime={limit},default_chunk.Qlist={name}"
        lines.append(f"create queue {name} queue_type=execution,{settings}")
    lines += ["set server default_queue=gtx1060,job_history_enable=true,flatuid=true", "delete queue workq"]
    for node, model in NODES.items():
        has = {"ncpus": 16, "mem": "64gb", "ngpus": 2, "gpu_model": model, "Qlist": f'"{model},mixed"'}
        lines += [
            f"create node {node}",
            *(f"set node {node} resources_available.{k}={v}" for k, v in has.items()),
        ]
    admin("qmgr", input="\n".join([*lines, "set sched scheduler_iteration=2", ""]))
    admin(
        """
        sed -i '/^resources:/s/"$/, ngpus, gpu_model, Qlist"/' /var/spool/pbs/sched_priv/sched_config
        kill -HUP $(cat /var/spool/pbs/sched_priv/sched.lock)
        """
    )
    wait_until(lambda: admin("pbsnodes -a").stdout.count("state = free") == len(NODES), "the nodes to report")


def _install_on(host, is_server):
    daemons = dict.fromkeys(("SERVER", "SCHED", "COMM"), int(is_server)) | {"MOM": int(not is_server)}
    file_on(host, "/etc/pbs.conf").write_text(
        "PBS_SERVER=login\nPBS_EXEC=/opt/pbs\nPBS_HOME=/var/spool/pbs\n"
        + "".join(f"PBS_START_{name}={starts}\n" for name, starts in daemons.items())
    )
    on(
        host,
        """
        mkdir -p /opt; cp -a /srv/lab/pbs /opt/pbs; chmod 4755 /opt/pbs/sbin/pbs_iff /opt/pbs/sbin/pbs_rcp
        echo postgres:x:120:120::/tmp:/bin/sh >>/etc/passwd; echo postgres:x:120: >>/etc/group
        echo 'postgres:*:19000::::::' >>/etc/shadow; mkdir -p -m 777 /run/postgresql
        /opt/pbs/libexec/pbs_habitat </dev/null >>/var/log/lab/pbs.log 2>&1
        [ ! -d /var/spool/pbs/mom_priv ] || echo '$usecp *:/home /home' >>/var/spool/pbs/mom_priv/config
        setsid /opt/pbs/libexec/pbs_init.d start </dev/null >>/var/log/lab/pbs.log 2>&1
        """,
    )
