"""`provision resolve`."""

from pathlib import Path
from typing import Any

import click

from provision.cli.options import Shared, build_options, common, pass_shared


@click.command(options_metavar="(--gpu NAME... --driver V | --smi FILE) [OPTIONS]")
@build_options
@click.option("--smi", type=click.Path(path_type=Path), help="A file with the output of nvidia-smi.")
@click.option("--glibc", metavar="V", help="The nodes' glibc; taken to be recent if left out.")
@click.option("--arch", metavar="A", default="x86_64", help="x86_64 (the default) or aarch64.")
@common
@click.argument("more_gpus", nargs=-1, metavar="")
@pass_shared
def resolve(
    shared: Shared,
    /,
    gpu: tuple[str, ...],
    more_gpus: tuple[str, ...],
    requirements: Path | None,
    **flags: Any,
) -> None:
    """Say which PyTorch build fits some hardware, and why."""
    from provision.environments import resolve
    from provision.environments.builds.choose import choices_as_json

    if more_gpus and not gpu:
        raise click.UsageError(f"'{more_gpus[0]}' needs --gpu before it")
    choices = resolve.resolve(
        gpu + more_gpus, requirements=str(requirements) if requirements else None, **flags
    )
    lines = []
    for choice in choices:
        build = choice.build
        companions = {
            "torchvision": build.torchvision,
            "torchaudio": build.torchaudio,
            "Python": choice.python,
        }
        lines.append(
            f"torch {build.label}, " + ", ".join(f"{name} {v}" for name, v in companions.items() if v)
        )
        lines += [f"  {reason}" for reason in choice.why] + [f"  warning: {each}" for each in choice.warnings]
    shared.result(choices_as_json(choices), lines)
