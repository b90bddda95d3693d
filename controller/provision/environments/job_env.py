"""The shell lines that give a job, or a command on the login node, its environment."""

from collections.abc import Collection
from dataclasses import field

from provision.cluster.cluster import Cluster
from provision.core.frozen import frozen
from provision.core.jobs import SECRETS_VARIABLE
from provision.core.records import Record
from provision.environments import activation
from provision.ssh.script import quote, script

FILE = "surroundings.sh"  # in a job's folder
_NOTE_VERSION = """\
[ -z "${{PROVISION_SPOOL-}}" ] || [ "${{NODE_RANK-0}}" != 0 ] || (
{added_to}
python=$(command -v python)
echo "python=$python"
echo "added=$(added_to "${{python%/env/bin/python}}" | sed 's|.*/||' | tr '\\n' ' ')"
) 2>/dev/null >>"${{PROVISION_SPOOL%/*}}/notes" || :"""


@frozen
class JobEnv:
    """An environment as it is now. A job keeps this, whatever becomes of the environment."""

    name: str
    versions: list[str]
    python: str
    activation: str
    warnings: list[str] = field(default_factory=list)
    is_container: bool = False  # then $PROVISION_ENTER runs a command in it
    image: str | None = None  # with its digest, if it has one
    kept: Record | None = field(default=None, repr=False)  # what an earlier job recorded of it


def job_env_script(
    cluster: Cluster,
    env: JobEnv | None,
    may_be_offline: bool,
    project: str | None,
    secrets: Collection[str],
    in_snapshot: bool = False,
) -> str:
    """`project` is its name on the cluster, if this works on its code."""
    lines = [f'eval "${{{SECRETS_VARIABLE}-}}"', f"unset {SECRETS_VARIABLE}"]
    if env and env.is_container and secrets:
        lines.append(f"export PROVISION_SECRET_NAMES={quote(sorted(secrets))}")
    if env and project:
        folder = quote(cluster.layout.project(project))
        lines.append(
            f"export PROVISION_PROJECT={folder} PROVISION_CODE="
            + ('"$PROVISION_WORK"' if in_snapshot else folder)
        )
    if env:  # in a function, since it gives up with `return`
        lines += [f"provision_activate() {{\n{env.activation}}}", "provision_activate || exit"]
        lines += ["unset -f provision_activate"]
        if env.versions and not env.is_container:
            lines.append(_NOTE_VERSION.format(added_to=script(__file__, "../cluster/facts/added.sh")))
    else:
        lines += activation.variable_lines(cluster)
    known = cluster.settings.playbook.compute_internet
    internet = "yes" if known or not may_be_offline else "ask" if known is None else "no"
    rest = script(__file__, "job_env.sh", provision_root=cluster.layout.root, provision_internet=internet)
    return "\n".join([*lines, rest])
