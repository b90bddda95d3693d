"""Setting conda up in ~/.bashrc, for those who ask."""

from provision.cluster.cluster import Cluster
from provision.environments.step import InstallStep
from provision.ssh.script import quote, script


def ensure_bashrc(cluster: Cluster, conda_base: str | None, dry_run: bool) -> list[InstallStep]:
    if not cluster.settings.playbook.env.bashrc or not conda_base:
        return []
    hook = quote(f"{conda_base}/etc/profile.d/conda.sh")
    line = f"[ ! -r {hook} ] || . {hook} # added by provision"
    is_missing = cluster.site.bashrc != line
    if is_missing and not dry_run:
        set_bashrc_line(cluster, line)
    return [InstallStep("bashrc", is_missing, "conda is set up in ~/.bashrc")]


def set_bashrc_line(cluster: Cluster, line: str | None) -> None:
    cluster.remote.run(script(__file__, "bashrc.sh", LINE=line)).check("change ~/.bashrc")
