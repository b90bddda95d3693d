"""The flags that commands share. Each works before a subcommand's name as well as after it."""

import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from provision.cli import suggestions
from provision.cli.output import show, show_json
from provision.core import units
from provision.core.ui import UI

if TYPE_CHECKING:
    from provision.api.connection import Connection
    from provision.cluster.client import Client
    from provision.cluster.cluster import Cluster
    from provision.config.settings import Settings

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def duration(text: str | int) -> int:
    return units.seconds(str(text))


_VALUES: dict[str, dict[str, Any]] = {
    "DURATION": {"type": duration},
    "FILE": {"type": EXISTING_FILE},
    "JOB": {"shell_complete": suggestions.jobs},
    "N": {"type": click.IntRange(1)},
}


@dataclass
class Shared:
    json: bool = False
    yes: bool = False
    cluster: str | None = None
    ssh_config: Path | None = None
    user: str | None = None
    via: str | None = None
    partition: str | None = None
    node: str | None = None

    @cached_property
    def ui(self) -> UI:
        from provision.core.terminal import TerminalUI

        return TerminalUI(self.yes)

    @cached_property
    def client(self) -> "Client":
        from provision.cluster.client import Client

        client = Client(
            Path.cwd(), self.ui, self.cluster, self.ssh_config, self.user, self.via, self.partition
        )
        click.get_current_context().find_root().call_on_close(client.logins.close)
        return client

    @property
    def connection(self) -> "Connection":
        from provision.api.connection import Connection

        return Connection(self.client)

    def open(
        self, read_only: bool = False, settings: "Settings | None" = None
    ) -> AbstractContextManager["Cluster"]:
        return self.client.open(settings, read_only, self.node)

    def start_shell(self) -> None:
        """For a command that is sure to log in, before it imports its work."""
        from provision.core.cluster_state import last_used
        from provision.ssh import early_shell

        early_shell.start(self.cluster or last_used())

    def browse(self, url: str) -> None:
        from provision.core.platform.browser import open_in_browser

        if not self.json:
            open_in_browser(url)

    def result(self, document: object, lines: Iterable[str]) -> None:
        if self.json:
            show_json(document)
        else:
            show(lines)


def _keep(context: click.Context, parameter: click.Parameter, value: object) -> None:
    if value is not None and value is not False and parameter.name:
        setattr(context.ensure_object(Shared), parameter.name, value)


def _disable_daemon(context: click.Context, parameter: click.Parameter, value: bool) -> None:
    if value:
        os.environ["PROVISION_NO_DAEMON"] = "1"


def option(usage: str, help_text: str, dest: str | None = None, **settings: Any) -> Decorator:
    """As --help shows it: `--after JOB...` may be repeated, `--on a|b` is a choice, and `--yes` takes no value."""
    names = [word for word in usage.split() if word.startswith("-")]
    value = usage.split()[-1].removesuffix("...")
    kind: dict[str, Any] = {"metavar": value, **_VALUES.get(value, {})}
    if "|" in value:
        kind = {"type": click.Choice(value.split("|"))}
    kind = {"is_flag": True} if value in names else kind | {"multiple": usage.endswith("...")}
    return click.option(*names, *filter(None, [dest]), help=help_text, **kind | settings)


def stacked(*decorators: Decorator) -> Decorator:
    """The first is the innermost, and so the last in --help."""
    return lambda function: reduce(lambda inner, decorate: decorate(inner), decorators, function)


def _shared(usage: str, help_text: str, **settings: Any) -> Decorator:
    return option(usage, help_text, **{"expose_value": False, "callback": _keep, **settings})


output_options = stacked(
    _shared("--yes", "Answer yes, also to a new host key; never to a changed one."),
    _shared("--json", "Print one JSON document."),
)
cluster_options = stacked(
    output_options,
    _shared("--no-daemon", "Neither start nor use the daemon.", callback=_disable_daemon),
    _shared("--ssh-config FILE", "Use this instead of ~/.ssh/config."),
    _shared(
        "--via HOSTS", "Bastions, outermost first, with commas between.", shell_complete=suggestions.hosts
    ),
    _shared("--user NAME", "Your user name there."),
    _shared("--node NAME", "One of the cluster's nodes."),
    _shared("--partition NAME", "The scheduler's partition."),
    _shared(
        "--cluster NAME",
        "A playbook's name or path, an ssh host, or local. submit takes the soonest of A,B.",
        shell_complete=suggestions.clusters,
    ),
)
# For a command that takes Shared.
common = stacked(click.make_pass_decorator(Shared, ensure=True), output_options)
connecting = stacked(click.make_pass_decorator(Shared, ensure=True), cluster_options)
build_options = stacked(
    option("--source pypi|pytorch|conda-forge", "Take torch only from here."),
    option("--requirements FILE", "A requirements.txt, environment.yml, pyproject.toml or lock file."),
    option("--python X.Y", "Python's version; by default, chosen to fit torch."),
    option("--torch SPEC", "Which torch, such as 2.4, '>=2.4', 2.4.1+cu118 or cpu."),
    option("--driver V", "State the NVIDIA driver's version, with --gpu."),
    option(
        "--gpu NAME...",
        "State the GPU, such as A100; NAME=8.6 gives its compute capability. May be repeated.",
    ),
)
container_option = option(
    "--container IMAGE",
    "Use this image: docker://NAME:TAG, or a .sif here or on the cluster.",
    shell_complete=suggestions.files,
)
