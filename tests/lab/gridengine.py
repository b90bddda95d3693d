"""Grid Engine on Slurm's hosts, from Debian's packages. They are unpacked: installed, they would start a cell here."""

from contextlib import contextmanager
from functools import partial

from filelock import FileLock

from tests.lab import lifecycle, slurm
from tests.lab.machines import file_on, on, run, start_on, wait_until
from tests.lab.topology import CACHE, HOSTS, STATE

NODES = {"gpu1": "gtx1060", "gpu2": "a100"}
_ROOT = "/srv/lab/gridengine"
_SETTINGS = f"export SGE_ROOT={_ROOT} SGE_CELL=default SGE_QMASTER_PORT=6444 SGE_EXECD_PORT=6445"
_LIBRARIES = ["libdb5.3", "libhwloc15", "libjemalloc2", "libmunge2", "libtirpc3"]
_COMPLEXES = (
    "gpu gpu INT <= YES JOB 0 0\ngpu_model gm RESTRING == YES NO NONE 0\nmem mem MEMORY <= YES YES 0 0"
)
_QUEUES = {
    "gtx1060.q": ("gpu1", "8:00:00"),
    "a100.q": ("gpu2", "48:00:00"),
    "mixed.q": ("gpu1 gpu2", "4:00:00"),
}
_SMP = """\
pe_name smp
slots 999
user_lists NONE
xuser_lists NONE
start_proc_args NONE
stop_proc_args NONE
allocation_rule $pe_slots
control_slaves TRUE
job_is_first_task FALSE
urgency_slots min
accounting_summary FALSE
qsort_args NONE
"""


def admin(script, host="login", **options):
    return on(host, f"{_SETTINGS}; PATH=/usr/lib/gridengine:$PATH; cd /tmp; {script}", **options)


@contextmanager
def in_place_of_slurm():
    """As on most sites, only a login shell finds its commands."""
    if not (STATE / "shared/gridengine").exists():
        _start()
    profiles = [file_on(host, "/etc/profile.d/gridengine.sh") for host in ("login", *NODES)]
    for profile in profiles:
        profile.write_text(f"{_SETTINGS} PATH=/usr/lib/gridengine:$PATH\n")
    try:
        with slurm.out_of_sight():
            yield
    finally:
        admin("qdel -f -u '*'", check=False)
        for profile in profiles:
            profile.unlink()


def _unpacked():
    folder = CACHE / "gridengine"
    lifecycle.install_packages(_LIBRARIES)
    with FileLock(f"{folder}.lock"):
        if not (folder / "whole").exists():
            folder.mkdir(exist_ok=True)
            run("apt-get", "update", check=False)
            packages = [f"gridengine-{part}" for part in ("common", "client", "master", "exec")]
            run("apt-get", "download", *packages, cwd=folder)
            for package in folder.glob("*.deb"):
                run("dpkg", "--extract", package, folder)
            (folder / "whole").touch()
    return folder


def _start():
    unpacked = _unpacked()
    run("cp", "-a", unpacked / "var/lib/gridengine", STATE / "shared/gridengine")
    for host in ("login", *NODES):
        for part in ("lib", "share"):
            run("cp", "-a", unpacked / f"usr/{part}/gridengine", file_on(host, f"/usr/{part}"))
        on(
            host,
            "mkdir -p /var/spool/gridengine/execd /var/spool/gridengine/qmaster /var/spool/gridengine/spooldb",
        )
    admin(
        """
        mkdir -p $SGE_ROOT/default/common; echo login >$SGE_ROOT/default/common/act_qmaster
        sed 's/sgeadmin/none/; s#/usr/sbin#/usr/lib/gridengine#' /usr/share/gridengine/default-bootstrap \\
            >$SGE_ROOT/default/common/bootstrap
        sed -i 's/^load_report_time.*/load_report_time 0:0:5/; s/flush_time=00:00:15/flush_time=00:00:01/
            s#/usr/bin/mail#/srv/lab/software/mail#' /usr/share/gridengine/default-configuration
        /usr/share/gridengine/scripts/init_cluster $SGE_ROOT default /var/spool/gridengine/spooldb root
        """
    )
    name_login_by_its_bridge("login")
    start_on(
        "login",
        f"env SGE_ND=1 {_SETTINGS.removeprefix('export ')} /usr/lib/gridengine/sge_qmaster",
        "qmaster",
    )
    wait_until(lambda: admin("qconf -sh", check=False).returncode == 0, "qmaster")
    _configure()
    for node in NODES:
        name_login_by_its_bridge(node)
        start_on(
            node, f"env SGE_ND=1 {_SETTINGS.removeprefix('export ')} /usr/lib/gridengine/sge_execd", "execd"
        )
    wait_until(lambda: not admin("qselect -qs u", check=False).stdout.count("@"), "the nodes to report")


def name_login_by_its_bridge(host):
    """Its daemons insist that a name and the address that a connection comes from agree."""
    login, hosts = HOSTS["login"], file_on(host, "/etc/hosts")
    hosts.write_text(hosts.read_text().replace(f"{login.address} login", f"{login.bridge} login"))


def _configure():
    file_on("login", "/tmp/smp").write_text(_SMP)
    change = partial(admin, check=True)
    change(f"qconf -sc >complexes; echo '{_COMPLEXES}' >>complexes; qconf -Mc complexes; qconf -Ap smp")
    change(
        "qconf -ssconf | sed 's/^schedule_interval.*/schedule_interval 0:0:1/' >sched; qconf -Msconf sched"
    )
    change("qconf -as login")
    for node, model in NODES.items():
        change(
            f"qconf -ah {node};"
            f"qconf -se global | grep -v -e ^load_values -e ^processors | sed 's/global/{node}/' >host;"
            f"qconf -Ae host; qconf -mattr exechost complex_values gpu=2,gpu_model={model},mem=64G,slots=16 {node}"
        )
    for name, (hosts, limit) in _QUEUES.items():
        keys = {"qname": name, "hostlist": hosts, "h_rt": limit, "slots": 16, "pe_list": "smp"}
        edits = "; ".join(
            f"s/^{key} .*/{key} {value}/" for key, value in (keys | {"load_thresholds": "NONE"}).items()
        )
        change(f"qconf -sq | sed '{edits}' >queue; qconf -Aq queue")
