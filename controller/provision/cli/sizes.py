"""The flags that say how large a job is, for every command that starts one."""

from typing import TYPE_CHECKING, Any, cast

import click

from provision.cli.options import EXISTING_FILE, Function, Shared

if TYPE_CHECKING:
    from provision.submit.flags import SubmitFlags

_GPU_OPTIONS = (
    click.option("--gpu-type", metavar="TYPE", help="Such as a100; `provision gpus` lists them."),
    click.option("--gpus", type=click.IntRange(0), metavar="N", help="GPUs on each node (default: 1)."),
)


def size_options(function: Function, is_viewer: bool = False) -> Function:
    """A viewer, such as TensorBoard, gets no GPU and stays for longer."""
    limit, cpus, memory = (
        ("7d", "", "") if is_viewer else ("4h", " (default: 4 for each GPU)", " (default: 16G for each GPU)")
    )
    for option in (
        click.option(
            "--no-monitor", is_flag=True, help="Start no Prometheus, timed health checks or messages."
        ),
        click.option("--no-env", is_flag=True, help="Run in none of provision's environments."),
        click.option("--env", metavar="NAME", help="The environment to run in."),
        click.option(
            "--secret",
            multiple=True,
            metavar="NAME",
            help="Pass on this environment variable, and keep it out of scripts, logs and command lines.",
        ),
        click.option(
            "--env-file",
            multiple=True,
            type=EXISTING_FILE,
            help="Pass on a dotenv file's variables, as --secret does.",
        ),
        click.option("--name", "--job-name", "-J", metavar="NAME", help="The job's name."),
        click.option("--qos", "-q", metavar="NAME", help="The quality of service."),
        click.option("--account", "-A", metavar="NAME", help="The account to charge."),
        click.option(
            "--time",
            "-t",
            metavar="DURATION",
            help=f"The time limit, such as 90m, 12h or 2-00:00:00 (default: {limit}).",
        ),
        click.option("--mem", "--memory", metavar="SIZE", help=f"Memory{memory}."),
        click.option(
            "--cpus",
            "--cpus-per-task",
            "-c",
            type=click.IntRange(1),
            metavar="N",
            help=f"CPUs{cpus}.",
        ),
        *(() if is_viewer else _GPU_OPTIONS),
    ):
        function = option(function)
    return function


def job_flags(shared: Shared, flags: dict[str, Any]) -> "SubmitFlags":
    """Those that describe a job, as the API takes them."""
    from provision.submit.flags import SubmitFlags

    given = flags | {"partition": shared.partition, "node": shared.node}
    return cast(SubmitFlags, {name: given[name] for name in given.keys() & SubmitFlags.__annotations__})
