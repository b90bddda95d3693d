"""What goes wrong under Slurm, and what its administrator then does."""

from contextlib import ExitStack, contextmanager

from tests.lab.machines import on, start_on, wait_until

SPOOLS = {"login": "/var/spool/slurmctld", "gpu1": "/var/spool/slurmd"}


@contextmanager
def controller_down():
    on("login", 'pid=$(cat /run/slurmctld.pid); kill "$pid"; while [ -d "/proc/$pid" ]; do sleep 0.05; done')
    try:
        yield
    finally:
        start_on("login", "slurmctld -D", "slurmctld")
        wait_until(lambda: on("login", "sinfo", check=False).returncode == 0, "slurmctld")


@contextmanager
def spools_on_small_disks():
    """To be entered and left while no job runs."""
    disk = "/run/small-disk"
    with ExitStack() as undo:
        for host, spool in SPOOLS.items():
            on(host, f"mkdir -p {disk}; mount -t tmpfs -o size=32m tmpfs {disk}")
            on(
                host, f"cp -a {spool}/. {disk} || :; mount --bind {disk} {spool}"
            )  # Slurm renames files meanwhile
            undo.callback(on, host, f"umount -l {spool}; cp -a {disk}/. {spool} || :; umount -l {disk}")
        yield


@contextmanager
def full_spool(host):
    """Within `spools_on_small_disks`."""
    filler = f"{SPOOLS[host]}/filler"
    on(host, f"mountpoint -q {SPOOLS[host]}; cat /dev/zero >{filler} || :")
    try:
        yield
    finally:
        on(host, f"rm {filler}")


def resume_and_release():
    """A launch that fails drains its node, and holds its job."""
    on(
        "login",
        """sinfo -h -N -t drain -o %N | sort -u | xargs -r -I{} scontrol update NodeName={} State=RESUME
        squeue -h -t PD -o '%i %r' | awk '/requeued.held|JobHeldAdmin/ { print $1 }' |
            xargs -r -n 1 scontrol release""",
        check=False,
    )
