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
from provision.config import units
from provision.dialogue import Dialogue

if TYPE_CHECKING:
    from provision.cluster import Cluster
    from provision.config.settings import Settings
    from provision.jobs.tracker import Tracker
    from provision.jobs.user_job import UserJob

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
    def dialogue(self) -> Dialogue:
        from provision.cli.terminal import Terminal

        return Terminal(self.yes)

    def cluster_name(self) -> str:
        from provision.config.settings import default_cluster

        if self.cluster is not None:
            return self.cluster
        name, reason = default_cluster()
        self.dialogue.tell("note", f"Using the cluster {name}, {reason}.")
        return name

    def settings(self, name: str | None = None, **flags: Any) -> "Settings":
        from provision.config.settings import load_settings

        flags |= {"user": self.user, "via": self.via, "slurm": {"partition": self.partition}}
        return load_settings(name or self.cluster_name(), flags, self.ssh_config)

    def open(
        self, read_only: bool = False, settings: "Settings | None" = None
    ) -> AbstractContextManager["Cluster"]:
        from provision.cluster import open_cluster

        return open_cluster(settings or self.settings(), self.dialogue, read_only, self.node)

    def open_job(self, word: str) -> AbstractContextManager[tuple["Tracker", "UserJob"]]:
        from provision.jobs.finding import cluster_of, open_job, others_with_jobs

        if self.cluster:
            return open_job(word, [self.settings()], self.dialogue)
        if reference := cluster_of(word):
            self.dialogue.tell("note", f"Using the cluster {reference}, where that job was submitted.")
        first = self.settings(reference)
        return open_job(word, [first, *others_with_jobs([first])], self.dialogue)

    def browse(self, url: str) -> None:
        from provision.laptop.browser import open_in_browser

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
        ("--partition", {"metavar": "NAME", "help": "The Slurm partition."}),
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


def build_wishes(function: Function) -> Function:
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
