"""`provision --cluster NAME`."""

import shlex
from collections.abc import Iterator
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from provision import __version__
from provision.cli.options import Function, Shared, build_wishes, connecting, duration
from provision.cli.output import report_crash, report_error, table
from provision.errors import ProvisionError

if TYPE_CHECKING:
    from provision.provisioning.outcome import Outcome


def run_options(function: Function) -> Function:
    for option in (
        click.option("--refresh", is_flag=True, help="Probe the GPUs again, and forget builds that failed."),
        click.option(
            "--upgrade", is_flag=True, help="Choose the build anew, even if the installed one still fits."
        ),
        click.option("--no-monitor", is_flag=True, help="Leave Prometheus and the metrics out."),
        click.option(
            "--wait",
            type=duration,
            default="10m",
            metavar="DURATION",
            help="How long to wait in a queue (default: 10m).",
        ),
        click.option(
            "--proof",
            type=click.Choice(["gpu", "cpu", "none"]),
            help="Where a short job tests the install; by default gpu, if there is one.",
        ),
        click.option("--dry-run", is_flag=True, help="Print the plan and change nothing."),
    ):
        function = option(function)
    return function


@click.group(
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@connecting
@run_options
@build_wishes
@click.option("--env", "name", metavar="NAME", help="The environment's name.")
@click.version_option(__version__, prog_name="provision")
@click.pass_context
def root(context: click.Context, /, **flags: Any) -> int:
    """Install the right PyTorch on a GPU cluster, prove it with a job, and watch it.

    With no COMMAND it does that for --cluster NAME, or for several: --cluster a,b,c. To try it on this
    machine, run `provision --cluster local`. Each COMMAND has a --help of its own.
    """
    shared = context.ensure_object(Shared)
    given = [
        name for name in flags if context.get_parameter_source(name) != click.core.ParameterSource.DEFAULT
    ]
    if context.invoked_subcommand:
        if given:  # such as --dry-run, which must never be dropped in silence
            flag = next(option.opts[0] for option in context.command.params if option.name == given[0])
            raise click.UsageError(f"{flag} cannot come before `{context.invoked_subcommand}`")
        return 0
    if not given and shared == Shared():
        from provision.config.place import find_project

        if not find_project():
            click.echo(context.get_help())
            return 0
    return provision_clusters(shared, flags)


def provision_clusters(shared: Shared, flags: dict[str, Any]) -> int:
    from provision.cli.terminal import Screen, Terminal
    from provision.provisioning.outcome import Options
    from provision.provisioning.run import provision
    from provision.remote.channel import in_background

    requirements = flags.get("requirements")
    env = {key: flags.get(key) for key in ("name", "torch", "python", "source")}
    env["requirements"] = requirements and str(requirements.absolute())
    named = shared.cluster_name()
    names = (
        [named] if Path(named).is_file() else [*dict.fromkeys(filter(None, map(str.strip, named.split(","))))]
    )
    if not names:
        raise click.UsageError("--cluster needs a name")
    all_settings = [
        shared.settings(name, env=env, gpu=[*flags.get("gpu", ())] or None, driver=flags.get("driver"))
        for name in names
    ]
    options = Options(
        dry_run=flags["dry_run"],
        proof=flags["proof"],
        wait_s=flags["wait"],
        monitor=not flags["no_monitor"],
        upgrade=flags["upgrade"],
        refresh=flags["refresh"],
        requirements_from_flag=bool(requirements),
        node=shared.node,
    )
    if len(names) == 1:
        outcome = provision(all_settings[0], options, shared.dialogue)
        shared.result(outcome.as_json(), summary(outcome))
        if outcome.error:
            report_error(outcome.error)
        return outcome.error.exit_status if outcome.error else 0
    screen = Screen()
    runs = {
        name: in_background(
            partial(provision, settings, options, Terminal(shared.yes, screen, f"{settings.name}: "))
        )
        for name, settings in zip(names, all_settings, strict=True)
    }
    return _report_several(shared, runs)


def _report_several(shared: Shared, runs: "dict[str, Future[Outcome]]") -> int:
    lines: list[str] = []
    documents, errors = [], {}
    for name, run in runs.items():
        try:
            outcome = run.result()
            documents.append(outcome.as_json())
            lines += summary(outcome)
            errors[name] = outcome.error
        except Exception as raised:
            errors[name] = error = raised if isinstance(raised, ProvisionError) else report_crash(raised)
            documents.append({"cluster": name, "changed": False, **error.as_json()})
    shared.result({"changed": any(each["changed"] for each in documents), "clusters": documents}, lines)
    for name, failure in errors.items():
        if failure:
            report_error(failure, prefix=f"{name}: ")
    # A real failure outranks "not yet".
    return min(
        (each.exit_status for each in errors.values() if each),
        key=lambda status: (status == 75, status),
        default=0,
    )


def summary(outcome: "Outcome") -> Iterator[str]:
    name, document = outcome.settings.name, outcome.as_json()
    changes = [step for step in outcome.steps if step.changed]
    yield ""
    if outcome.dry_run:
        yield (
            f"Plan for {name}; nothing was changed."
            if changes
            else f"{name} is up to date: there is nothing to do."
        )
    elif outcome.proof.passed is False:
        yield f"{name} is NOT ready: the proof failed."
    else:
        yield f"{name} is ready." if changes else f"{name} is up to date: nothing changed."
    rows: list[tuple[str, str]] = [("GPU", str(gpu)) for gpu in outcome.gpus]
    for build in document["builds"]:
        vision = f", torchvision {build['torchvision']}" if build["torchvision"] else ""
        rows.append(
            (
                "build",
                f"torch {build['torch']}+{build['variant']}{vision}, Python {build['python']}, from {build['source']}",
            )
        )
    rows += [("" if index else "why", reason) for index, reason in enumerate(document["why"])]
    rows += [("warning", warning) for warning in document["warnings"]]
    if outcome.dry_run:
        rows += [("to do", f"{step.name}: {step.detail}") for step in changes]
    else:
        rows += [
            ("installed", step.detail)
            for step in changes
            if step.name in ("conda", "environment", "repository")
        ]
        rows += [("proof", outcome.proof.summary), ("activate", outcome.activate)]
        rows += (
            [("metrics", f"{outcome.prometheus_url} (query provision_training_metric)")]
            if outcome.prometheus_url
            else []
        )
        rows.append(("next", _next_command(outcome)))
    yield from (f"  {line}" for line in table(rows))


def _next_command(outcome: "Outcome") -> str:
    again = f"provision --cluster {shlex.quote(outcome.settings.reference)}"
    playbook, files = outcome.settings.playbook, outcome.settings.without_flags or outcome.settings.playbook
    if playbook.slurm.partition != files.slurm.partition:
        again += f" --partition {shlex.quote(str(playbook.slurm.partition))}"
    if playbook.env.name != files.env.name:
        again += f" --env {playbook.env.name}"
    if outcome.error:
        return again
    if outcome.gpus and outcome.proof.device != "gpu" and outcome.targets[0].choice.build.cuda:
        return f"{again} --proof gpu"
    return f"provision submit {again.partition(' ')[2]} -- python train.py"
