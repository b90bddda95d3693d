"""`provision --cluster NAME`."""

from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from provision import __version__
from provision.cli.help import GroupedCommands
from provision.cli.options import Shared, build_options, cluster_options, container_option, option, stacked
from provision.cli.output import exit_status_after, indented, report_crash, report_error
from provision.core.errors import ProvisionError

if TYPE_CHECKING:
    from provision.environments.result import ProvisionResult


run_options = stacked(
    option("--refresh", "Probe the GPUs again, and forget builds that failed."),
    option("--upgrade", "Choose the build anew, even if the installed one still fits."),
    option("--no-monitor", "Leave Prometheus and the metrics out."),
    option("--wait DURATION", "How long to wait in a queue (default: 10m).", default="10m"),
    option("--proof gpu|cpu|none", "Where a short job tests the install; by default gpu, if there is one."),
    option("--dry-run", "Print the plan and change nothing."),
)


@click.group(
    cls=GroupedCommands,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@cluster_options
@run_options
@build_options
@container_option
@option("--env NAME", "The environment's name.", dest="name")
@click.version_option(__version__, prog_name="provision")
@click.pass_context
def root(context: click.Context, /, **flags: Any) -> int:
    """Install the right PyTorch on a GPU cluster, prove it with a job, and watch it.

    With no COMMAND it does that for --cluster NAME, or for several: --cluster a,b,c. To try it on this
    machine, run `provision --cluster local`. Each COMMAND has a --help of its own.
    """
    shared = context.ensure_object(Shared)
    given = [name for name in flags if context.get_parameter_source(name) != ParameterSource.DEFAULT]
    if context.invoked_subcommand:
        if given:  # such as --dry-run, which must never be dropped in silence
            flag = next(option.opts[0] for option in context.command.params if option.name == given[0])
            raise click.UsageError(f"{flag} cannot come before `{context.invoked_subcommand}`")
        return 0
    if not given and shared == Shared():
        from provision.config.project_dir import find_project

        if not find_project(Path.cwd()):
            click.echo(context.get_help())
            return 0
    return provision_clusters(shared, flags)


def provision_clusters(shared: Shared, flags: dict[str, Any]) -> int:
    from provision.api.connection import Connection
    from provision.config.settings import cluster_names
    from provision.core.terminal import Screen, TerminalUI
    from provision.core.threads import in_background

    flags = {"env": flags.pop("name"), "node": shared.node, "check": False, **flags}
    names = cluster_names(shared.client.cluster_name)
    if len(names) == 1:
        result = Connection(replace(shared.client, cluster=names[0])).provision(**flags)
        shared.result(result.as_json(), summary(result))
        return exit_status_after(result.error)
    screen, titles, runs = Screen(), {name: shared.client.settings(name).name for name in names}, {}
    for name, title in titles.items():
        client = replace(shared.client, cluster=name, ui=TerminalUI(shared.yes, screen, f"{title}: "))
        runs[name] = in_background(partial(Connection(client).provision, **flags))
    return _report_several(shared, runs)


def _report_several(shared: Shared, runs: "dict[str, Future[ProvisionResult]]") -> int:
    lines: list[str] = []
    documents, errors = [], {}
    for name, run in runs.items():
        try:
            result = run.result()
            documents.append(result.as_json())
            lines += summary(result)
            errors[name] = result.error
        except Exception as raised:
            errors[name] = error = raised if isinstance(raised, ProvisionError) else report_crash(raised)
            documents.append({"cluster": name, "changed": False, **error.as_json()})
    shared.result({"changed": any(each["changed"] for each in documents), "clusters": documents}, lines)
    for name, failure in errors.items():
        if failure:
            report_error(failure, prefix=f"{name}: ")
    statuses = [each.exit_status for each in errors.values() if each]
    # A real failure outranks "not yet".
    return min(statuses, key=lambda status: (status == 75, status), default=0)


def summary(result: "ProvisionResult") -> Iterator[str]:
    name, document = result.cluster, result.as_json()
    changes = [step for step in result.steps if step.changed]
    yield ""
    if result.dry_run and changes:
        yield f"Plan for {name}; nothing was changed."
    elif result.dry_run:
        yield f"{name} is up to date: there is nothing to do."
    elif result.proof.passed is False:
        yield f"{name} is NOT ready: the proof failed."
    else:
        yield f"{name} is ready." if changes else f"{name} is up to date: nothing changed."
    rows: list[tuple[str, str]] = [("GPU", str(gpu)) for gpu in result.gpus]
    for build in document["builds"]:
        vision = f", torchvision {build['torchvision']}" if build["torchvision"] else ""
        torch = f"torch {build['torch']}+{build['variant']}"
        rows.append(("build", f"{torch}{vision}, Python {build['python']}, from {build['source']}"))
    if image := result.container:
        rows.append(("image", f"{image['reference']} ({image['digest'] or image['path']})"))
    rows += [("" if index else "why", reason) for index, reason in enumerate(document["why"])]
    rows += [("warning", warning) for warning in document["warnings"]]
    if result.dry_run:
        rows += [("to do", f"{step.name}: {step.detail}") for step in changes]
    else:
        installs = ("conda", "environment", "repository", "apptainer")
        rows += [("installed", step.detail) for step in changes if step.name in installs]
        rows += [("proof", result.proof.summary), ("activate", result.activate)]
        if result.prometheus_url:
            rows.append(("metrics", f"{result.prometheus_url} (query provision_training_metric)"))
        rows.append(("next", result.next_command))
    yield from indented(rows)
