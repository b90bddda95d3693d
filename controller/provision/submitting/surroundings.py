"""The shell lines that give a job, or a command on the login node, its environment."""

from provision.cluster import Cluster
from provision.remote.script import script
from provision.steps import activation
from provision.submitting.readiness import JobEnv
from provision.submitting.secret_values import CARRIER


def surroundings(cluster: Cluster, env: JobEnv | None, may_be_offline: bool) -> str:
    lines = [f'eval "${{{CARRIER}-}}"', f"unset {CARRIER}"]
    if env:  # in a function, since it gives up with `return`
        lines += [f"provision_activate() {{\n{env.activation}}}", "provision_activate || exit"]
        lines += ["unset -f provision_activate"]
    else:
        lines += activation.variable_lines(cluster)
    known = cluster.settings.playbook.compute_internet
    internet = "yes" if known or not may_be_offline else "ask" if known is None else "no"
    rest = script(
        __file__, "surroundings.sh", provision_root=cluster.layout.root, provision_internet=internet
    )
    return "\n".join([*lines, rest])
