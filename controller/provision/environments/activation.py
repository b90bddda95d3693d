"""The script that activates an environment, by hand or in a job, and the selection that it follows."""

import re
import shlex
from dataclasses import asdict

from provision.cluster.cluster import Cluster
from provision.core import records
from provision.environments.target import InstallStep
from provision.environments.versions import Selection
from provision.schedulers.registry import job_id_variables
from provision.ssh.script import Value, pairs, quote, script


def activation_script(cluster: Cluster, existing: str | None, pinned: Selection | None = None) -> str:
    """One that is not pinned follows the environment's selection."""
    env = cluster.settings.playbook.env
    values: dict[str, Value] = {
        "provision_env": cluster.layout.env(cluster.env_name),
        "provision_existing": existing,
        "provision_agent": cluster.layout.agent("current"),
        "provision_site_packages": env.site_packages,
        "provision_job_variables": ["PROVISION_JOB", *job_id_variables()],
        "provision_default": pinned.default if pinned else None,
        "provision_by_gpu": selection_files(pinned)["by-gpu"] if pinned else None,
    }
    return around(cluster, values, script(__file__, "activate.sh"))


def around(cluster: Cluster, values: dict[str, Value], middle: str) -> str:
    """The site's set-up before it, and the user's variables after."""
    env = cluster.settings.playbook.env
    parts = [
        "# Written by provision: change the playbook, not this file. Use it with `source` in bash or zsh.",
        script(__file__, "library_path.sh", "startup.sh", "activate_start.sh", **values),
        *(f"module load {quote(module)} || return 1" for module in env.modules),
        *env.setup,
        middle,
        *variable_lines(cluster),
    ]
    return "\n".join([*parts, script(__file__, "activate_end.sh")])


def variable_lines(cluster: Cluster) -> list[str]:
    """The part of an activation that holds with no environment too."""
    env, user = cluster.settings.playbook.env, cluster.site.user
    variables = dict(env.vars)
    for role in ("AUTHOR", "COMMITTER"):  # variables, so that ~/.gitconfig stays untouched
        identity = {f"GIT_{role}_NAME": env.git.name, f"GIT_{role}_EMAIL": env.git.email}
        variables |= {name: value.replace("$", "$$") for name, value in identity.items() if value}
    lines = [f"export {name}={expanding(value, user)}" for name, value in variables.items()]
    if env.tmpdir:
        folder = expanding(env.tmpdir, user)
        lines.append(
            f"if (umask 077; mkdir -p {folder}) 2>/dev/null; then export TMPDIR={folder} TMP={folder}; fi"
        )
    return [*lines, script(__file__, "caches.sh", provision_caches=cluster.layout.caches)]


def expanding(value: str, user: str) -> str:
    """One shell word in which $NAME, ${NAME}, a leading ~/ and {user} are filled in, and nothing can run."""
    value = re.sub(r"^~(?=/|$)", "$HOME", value)
    words = []
    for part in filter(None, re.split(r"(\$\$|\$[A-Za-z_]\w*|\$\{[A-Za-z_]\w*\})", value, flags=re.ASCII)):
        if re.fullmatch(r"\$[A-Za-z_]\w*|\$\{[A-Za-z_]\w*\}", part, re.ASCII):
            words.append('"${' + part.strip("${}") + '}"')
        else:
            words.append(quote("$" if part == "$$" else part.replace("{user}", user)))
    return "".join(words) or "''"


def _written(cluster: Cluster) -> str:
    return cluster.site.env_files.get(f"{cluster.env_name}/activate", "")


def existing_prefix(cluster: Cluster) -> str | None:
    """Where the playbook's `env.existing` was found."""
    existing = re.search(r"\bprovision_existing=(.*)", _written(cluster))
    return shlex.split(existing[1])[0] if existing and cluster.settings.playbook.env.existing else None


def is_written(cluster: Cluster) -> bool:
    """Whether the activation script is there, and says what the playbook now does."""
    return _written(cluster) == activation_script(cluster, existing_prefix(cluster))


def write_activation(cluster: Cluster, existing: str | None, dry_run: bool = False) -> bool:
    return write_env_files(
        cluster, cluster.env_name, {"activate": activation_script(cluster, existing)}, dry_run
    )


def selection_files(selection: Selection) -> dict[str, str]:
    rows = "".join(f"{row['version']} {row['capability']} {row['name']}\n" for row in selection.by_gpu)
    return {
        "selection.json": records.encode(asdict(selection)),
        "by-gpu": rows,
        "current": f"versions/{selection.default}/env\n",
    }


def write_env_files(cluster: Cluster, name: str, files: dict[str, str], dry_run: bool = False) -> bool:
    """Write those of an environment's own files that differ. Returns whether any did."""
    known = cluster.site.env_files
    stale = {file: text for file, text in files.items() if known.get(f"{name}/{file}") != text}
    if stale and not dry_run:
        body = script(__file__, "env_files.sh", FOLDER=cluster.layout.env(name), FILES=pairs(stale))
        cluster.remote.run(body).check(f"switch the environment {name}")
        known.update({f"{name}/{file}": text for file, text in stale.items()})
    return bool(stale)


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
