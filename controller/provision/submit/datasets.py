"""The project's data on this cluster: where it is, and whether a job could read it."""

from provision.cluster.cluster import Cluster
from provision.core.errors import UsageError, suggest
from provision.ssh.script import pairs, script

_PROBLEMS = {"absent": "does not exist", "closed": "cannot be read by you", "empty": "is empty"}


def locate_datasets(cluster: Cluster, project: str, must_exist: bool) -> tuple[dict[str, str], list[str]]:
    """Their full paths by name, and warnings. A relative path is in the project's folder on the cluster."""
    settings, paths, warnings = cluster.settings, {}, []
    for name, places in settings.project.datasets.items():
        if path := places.get(settings.name, places.get("default")):
            paths[name] = path
        else:
            warnings.append(f"the data set {name} has no path for {settings.name}, so it is not linked")
    if not paths:
        return {}, warnings
    body = script(
        __file__, "datasets.sh", DATASETS=pairs(paths), PROJECT_FOLDER=cluster.layout.project(project)
    )
    output = cluster.remote.run(body)
    if output.status:
        raise UsageError(f"datasets: {output.stderr.strip()}", "write the path out")
    for name, text in output.each("dataset").items():
        state, _, paths[name] = text.strip().partition(" ")
        if problem := _PROBLEMS.get(state):
            cause = f"the data set {name}: {paths[name]} {problem} on {settings.name}"
            if must_exist and state != "empty":
                raise UsageError(
                    cause, "correct `datasets` in provision.yaml, or bring it with `push` or `run`"
                )
            warnings.append(cause)
    return paths, warnings


def names_to_stage(cluster: Cluster, asked: list[str], located: dict[str, str]) -> list[str]:
    known = cluster.settings.project.datasets
    names = [*dict.fromkeys(asked or cluster.settings.playbook.job.stage)]
    if unknown := next((name for name in names if name not in known), None):
        hint = suggest(unknown, known) if known else "name it under `datasets` in provision.yaml"
        raise UsageError(f"there is no data set '{unknown}' to stage", hint)
    return [name for name in names if name in located]
