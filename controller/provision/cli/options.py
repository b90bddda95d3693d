"""The flags that commands share. Each works before a subcommand's name as well as after it."""

import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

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

Function = TypeVar("Function", bound=Callable[..., Any])
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def duration(text: str | int) -> int:
    return units.seconds(str(text))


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

    def browse(self, url: str) -> None:
        from provision.core.platform.browser import open_in_browser

        if not self.json:
            open_in_browser(url)

    def result(self, document: object, lines: Iterable[str]) -> None:
        if self.json:
            show_json(document)
        else:
            show(lines)


pass_shared = click.make_pass_decorator(Shared, ensure=True)


def _keep(context: click.Context, option: click.Parameter, value: object) -> None:
    if value is not None and value is not False and option.name:
        setattr(context.ensure_object(Shared), option.name, value)


def _disable_daemon(context: click.Context, option: click.Parameter, value: bool) -> None:
    if value:
        os.environ["PROVISION_NO_DAEMON"] = "1"


def _options(function: Function, *options: tuple[str, dict[str, Any]]) -> Function:
    for name, settings in reversed(options):
        function = click.option(name, **{"expose_value": False, "callback": _keep, **settings})(function)
    return function


def common(function: Function) -> Function:
    return _options(
        function,
        ("--json", {"is_flag": True, "help": "Print one JSON document."}),
        ("--yes", {"is_flag": True, "help": "Answer yes, also to a new host key; never to a changed one."}),
    )


def connecting(function: Function) -> Function:
    return _options(
        common(function),
        (
            "--cluster",
            {
                "metavar": "NAME",
                "help": "A playbook's name or path, an ssh host, or local.",
                "shell_complete": suggestions.clusters,
            },
        ),
        ("--partition", {"metavar": "NAME", "help": "The scheduler's partition."}),
        ("--node", {"metavar": "NAME", "help": "One of the cluster's nodes."}),
        ("--user", {"metavar": "NAME", "help": "Your user name there."}),
        (
            "--via",
            {
                "metavar": "HOSTS",
                "help": "Bastions, outermost first, with commas between.",
                "shell_complete": suggestions.hosts,
            },
        ),
        ("--ssh-config", {"type": EXISTING_FILE, "help": "Use this instead of ~/.ssh/config."}),
        (
            "--no-daemon",
            {"is_flag": True, "callback": _disable_daemon, "help": "Neither start nor use the daemon."},
        ),
    )


def build_options(function: Function) -> Function:
    for option in (
        click.option(
            "--source",
            type=click.Choice(["pypi", "pytorch", "conda-forge"]),
            help="Take torch only from here.",
        ),
        click.option(
            "--requirements",
            type=EXISTING_FILE,
            help="A requirements.txt, environment.yml or pyproject.toml.",
        ),
        click.option("--python", metavar="X.Y", help="Python's version; by default, chosen to fit torch."),
        click.option(
            "--torch", metavar="SPEC", help="Which torch, such as 2.4, '>=2.4', 2.4.1+cu118 or cpu."
        ),
        click.option("--driver", metavar="V", help="State the NVIDIA driver's version, with --gpu."),
        click.option(
            "--gpu",
            metavar="NAME",
            multiple=True,
            help="State the GPU, such as A100; NAME=8.6 gives its compute capability. May be repeated.",
        ),
    ):
        function = option(function)
    return function
