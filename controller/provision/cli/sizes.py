"""The flags that say how large a job is, for every command that starts one."""

from typing import Any

import click

from provision.cli.options import EXISTING_FILE, Function, Shared
from provision.schedulers import sbatch_options as sbatch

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
        click.option("--qos", "-q", metavar="NAME", help="The Slurm quality of service."),
        click.option("--account", "-A", metavar="NAME", help="The Slurm account to charge."),
        click.option(
            "--time",
            "-t",
            metavar="DURATION",
            help=f"The time limit, such as 90m, 12h or 2-00:00:00 (default: {limit}).",
        ),
        click.option("--mem", "--memory", type=sbatch.memory, metavar="SIZE", help=f"Memory{memory}."),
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


def sized(shared: Shared, flags: dict[str, Any], passed_on: list[str]) -> dict[str, Any]:
    """The fields of a request that those flags fill."""
    named = {
        "job-name": flags["name"],
        "partition": shared.partition,
        "cpus-per-task": flags["cpus"],
        "time": flags["time"] and _time_limit(shared, flags["time"]),
        **{name: flags.get(name) for name in ("nodes", "mem", "account", "qos")},
    }
    words = [*passed_on, *(f"--{name}={value}" for name, value in named.items() if value)]
    return {
        "options": sbatch.parse_options(words, "the command line"),
        "gpus": flags.get("gpus"),
        "gpu_type": flags.get("gpu_type"),
        "node": shared.node,
        "secrets": [*flags["secret"]],
        "env_files": [str(path.resolve()) for path in flags["env_file"]],
        "use_env": not flags["no_env"],
        "monitor": not flags["no_monitor"],
    }


def _time_limit(shared: Shared, typed: str) -> str:
    seconds = sbatch.limit_in_seconds(typed)
    if caution := sbatch.short_time_caution(typed):
        shared.dialogue.tell("warning", caution)
    return sbatch.clock(seconds) if seconds else "UNLIMITED"
