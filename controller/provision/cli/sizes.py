"""The flags that say how large a job is, for every command that starts one."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click

from provision.cli.options import Decorator, Shared, container_option, option, stacked

if TYPE_CHECKING:
    from provision.api.flags import SubmitFlags
    from provision.submit.request import Request

gpu_memory_option = option(
    "--gpu-memory SIZE", "Any GPU with this much memory, such as 24G, in any partition."
)
_GPU_OPTIONS = (
    gpu_memory_option,
    option("--gpu-type TYPE", "Such as a100; `provision gpus` lists them."),
    option("--gpus N", "GPUs on each node (default: 1).", type=click.IntRange(0)),
)


def size_options(is_viewer: bool = False) -> Decorator:
    """A viewer, such as TensorBoard, gets no GPU and stays for longer."""
    limit, cpus, memory = "4h", " (default: 4 for each GPU)", " (default: 16G for each GPU)"
    if is_viewer:
        limit, cpus, memory = "7d", "", ""
    return stacked(
        option("--no-monitor", "Start no Prometheus, timed health checks or messages."),
        option("--no-env", "Run in none of provision's environments."),
        option("--env NAME", "The environment to run in."),
        *(() if is_viewer else [container_option]),
        option(
            "--secret NAME...",
            "Pass on this environment variable, and keep it out of scripts, logs and command lines.",
        ),
        option("--env-file FILE...", "Pass on a dotenv file's variables, as --secret does."),
        option("--name --job-name -J NAME", "The job's name."),
        option("--qos -q NAME", "The quality of service."),
        option("--account -A NAME", "The account to charge."),
        option(
            "--time -t DURATION",
            f"The time limit, such as 90m, 12h or 2-00:00:00 (default: {limit}).",
            type=str,
        ),
        option("--mem --memory SIZE", f"Memory{memory}."),
        option("--cpus --cpus-per-task -c N", f"CPUs{cpus}."),
        *(() if is_viewer else _GPU_OPTIONS),
    )


def job_flags(shared: Shared, flags: dict[str, Any]) -> "SubmitFlags":
    """Those that describe a job, as the API takes them."""
    from provision.api.flags import SubmitFlags

    given = flags | {"partition": shared.partition, "node": shared.node}
    return cast(SubmitFlags, {name: given[name] for name in given.keys() & SubmitFlags.__annotations__})


def request_for(shared: Shared, role: str, command: Iterable[str], flags: dict[str, Any]) -> "Request":
    from provision.api.requests import request_from

    return request_from(command, job_flags(shared, flags), Path.cwd(), shared.ui, role)
