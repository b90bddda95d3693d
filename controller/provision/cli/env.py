"""`provision env`, `clean` and `resolve`."""

import time
from pathlib import Path
from typing import Any

import click

from provision.cli.options import (
    EXISTING_FILE,
    Shared,
    build_options,
    cluster_options,
    common,
    connecting,
    option,
)
from provision.cli.output import table
from provision.cli.root import provision_clusters, run_options

_NAME = click.argument("name", required=False)
_VERSION = option("--version VERSION", "Which of its versions; by default, the current one.")


def _rows(envs: list[dict[str, Any]]) -> list[str]:
    rows: list[tuple[object, ...]] = [("ENV", "VERSION", "TORCH", "PYTHON", "BUILT", "IN USE")]
    for each in envs:
        for version in each["versions"]:
            built = time.strftime("%Y-%m-%d %H:%M", time.localtime(version["created"]))
            use = (", ".join(version["gpus"]) or "yes") if version["in_use"] else ""
            torch = f"{version['torch']}+{version['variant']}"
            rows.append((each["name"], version["version"], torch, version["python"], built, use))
        if not each["versions"]:
            rows.append((each["name"], each["container"] or "existing", "", "", "", "yes"))
    return table(rows) if envs else ["There is no environment yet."]


def _removal(result: dict[str, Any]) -> list[str]:
    verb = "Would free" if result["dry_run"] else "Freed"
    total = f"{verb} {result['freed_bytes'] / 2**30:.1f} GiB under {result['root']}."
    return [*(f"  {path}" for path in result["removed"]), total]


@click.group(invoke_without_command=True)
@cluster_options
@click.pass_context
def env(context: click.Context) -> None:
    """List, show, export, rebuild, roll back or remove environments."""
    if not context.invoked_subcommand:
        context.invoke(list_envs)


@env.command("list")
@connecting
def list_envs(shared: Shared) -> None:
    """List the environments and their versions."""
    from provision.environments import manage

    with shared.open() as cluster:
        found = [manage.describe(cluster, name) for name in manage.env_names(cluster)]
    shared.result({"envs": found}, _rows(found))


@env.command()
@_NAME
@_VERSION
@connecting
def show(shared: Shared, name: str | None, version: str | None) -> None:
    """Check an environment, and list its packages."""
    from provision.environments import manage

    with shared.open() as cluster:
        found = manage.show(cluster, manage.known_name(cluster, name), version)
    health = f"is damaged: {found['problem']}" if found["problem"] else "is whole"
    packages = [f"  {package}" for each in found["packages"].values() for package in each]
    headline = f"{found['shown']} {health}. Activate: source {found['activate']}"
    shared.result(found, [*_rows([found]), "", headline, *packages])


@env.command()
@_NAME
@_VERSION
@connecting
def export(shared: Shared, name: str | None, version: str | None) -> None:
    """Print an environment.yml with exact versions."""
    from provision.environments import manage

    with shared.open() as cluster:
        text = manage.export(cluster, manage.known_name(cluster, name), version)
    shared.result({"export": text}, text.splitlines())


@env.command()
@click.argument("requirements", metavar="FILE", type=EXISTING_FILE)
@_NAME
@run_options
@connecting
def rebuild(shared: Shared, /, requirements: Path, **flags: Any) -> int:
    """Build an environment from the .yml file that `env export` printed."""
    return provision_clusters(shared, {"requirements": requirements, **flags})


@env.command()
@_NAME
@connecting
def rollback(shared: Shared, name: str | None) -> None:
    """Go back to the version that was in use before."""
    from provision.environments import manage

    with shared.open() as cluster:
        found = manage.roll_back(cluster, manage.known_name(cluster, name))
    shared.result(found, _rows([found]))


@env.command()
@click.argument("name")
@connecting
def remove(shared: Shared, name: str) -> None:
    """Remove an environment, with all its versions."""
    from provision.environments import cleaning, manage

    with shared.open() as cluster:
        result = cleaning.remove_env(cluster, manage.known_name(cluster, name))
    shared.result(result, _removal(result))


@click.command()
@option("--all", "Remove everything that provision installed.", dest="everything")
@option("--dry-run", "List what would go.")
@connecting
def clean(shared: Shared, everything: bool, dry_run: bool) -> None:
    """Free space: the package cache, and versions that nothing uses. Never results."""
    from provision.environments import cleaning

    with shared.open(read_only=dry_run) as cluster:
        result = cleaning.clean(cluster, everything, dry_run)
    shared.result(result, _removal(result))


@click.command(options_metavar="(--gpu NAME... --driver V | --smi FILE) [OPTIONS]")
@build_options
@option("--smi FILE", "A file with the output of nvidia-smi.", type=click.Path(path_type=Path))
@option("--glibc V", "The nodes' glibc; taken to be recent if left out.")
@option("--arch A", "x86_64 (the default) or aarch64.", default="x86_64")
@click.argument("more_gpus", nargs=-1, metavar="")
@common
def resolve(shared: Shared, /, gpu: tuple[str, ...], more_gpus: tuple[str, ...], **flags: Any) -> None:
    """Say which PyTorch build fits some hardware, and why."""
    from provision.environments import resolve
    from provision.environments.builds.choose import choices_as_json

    if more_gpus and not gpu:
        raise click.UsageError(f"'{more_gpus[0]}' needs --gpu before it")
    flags["requirements"] = flags["requirements"] and str(flags["requirements"])
    (choices, notes), lines = resolve.resolve(gpu + more_gpus, **flags), []
    for note in notes:
        shared.ui.tell("warning", note)
    for choice in choices:
        build = choice.build
        others = {"torchvision": build.torchvision, "torchaudio": build.torchaudio, "Python": choice.python}
        versions = ", ".join(f"{name} {version}" for name, version in others.items() if version)
        lines.append(f"torch {build.label}, {versions}")
        lines += [f"  {reason}" for reason in choice.why] + [f"  warning: {each}" for each in choice.warnings]
    shared.result(choices_as_json(choices), lines)
