"""What Tab offers for a value. All of it is read from this machine's files."""

from collections.abc import Iterable
from pathlib import Path

import click
from click.shell_completion import CompletionItem

Items = list[CompletionItem]


def files(context: click.Context, parameter: click.Parameter | None, typed: str) -> Items:
    return [CompletionItem(typed, type="file")]


def hosts(context: click.Context, parameter: click.Parameter, typed: str) -> Items:
    return _continuing(typed, _aliases(context), after=",@")


def clusters(context: click.Context, parameter: click.Parameter, typed: str) -> Items:
    from provision.config.playbook_folders import playbook_names
    from provision.core.cluster_state import known_clusters

    used = [each["reference"] for each in known_clusters() if not Path(each["reference"]).is_absolute()]
    named = _continuing(typed, [*used, *sorted(playbook_names())], after=",")
    return [*named, *hosts(context, parameter, typed)] or files(context, parameter, typed)


def jobs(context: click.Context, parameter: click.Parameter, typed: str) -> Items:
    """Those submitted from this laptop, the newest first."""
    from provision.core.cluster_state import with_jobs

    named = getattr(context.obj, "cluster", None)
    found = [
        CompletionItem(job, help=cluster)
        for cluster, ids in with_jobs().items()
        if named in (None, cluster)
        for job in reversed(ids)
    ]
    return [item for item in (CompletionItem("last"), *found) if item.value.startswith(typed)]


def jobs_or_files(context: click.Context, parameter: click.Parameter, typed: str) -> Items:
    return [*jobs(context, parameter, typed), *files(context, parameter, typed)]


def services(context: click.Context, parameter: click.Parameter, typed: str) -> Items:
    return _continuing(typed, ["code", "jupyter", "tensorboard", "visdom", "all"])


def _aliases(context: click.Context) -> list[str]:
    from provision.ssh.ssh_aliases import aliases

    return aliases(getattr(context.obj, "ssh_config", None))


def _continuing(typed: str, names: Iterable[str], after: str = "") -> Items:
    """The names that go on from what was typed, or from its last separator."""
    start = max((typed.rfind(separator) + 1 for separator in after), default=0)
    return [CompletionItem(typed[:start] + name) for name in names if name.startswith(typed[start:])]
