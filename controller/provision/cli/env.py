"""`provision env` and `provision clean`."""

import time
from pathlib import Path
from typing import Any

import click

from provision.cli.options import EXISTING_FILE, Shared, connecting, pass_shared
from provision.cli.output import table
from provision.cli.root import provision_clusters, run_options

_NAME = click.argument("name", required=False)
_VERSION = click.option(
    "--version", metavar="VERSION", help="Which of its versions; by default, the current one."
)


def _rows(envs: list[dict[str, Any]]) -> list[str]:
    rows: list[tuple[object, ...]] = [("ENV", "VERSION", "TORCH", "PYTHON", "BUILT", "IN USE")]
    for each in envs:
        for version in each["versions"]:
            built = time.strftime("%Y-%m-%d %H:%M", time.localtime(version["created"]))
            use = (", ".join(version["gpus"]) or "yes") if version["in_use"] else ""
            rows.append(
                (
                    each["name"],
                    version["version"],
                    f"{version['torch']}+{version['variant']}",
                    version["python"],
                    built,
                    use,
                )
            )
        if not each["versions"]:
            rows.append((each["name"], "existing", "", "", "", "yes"))
    return table(rows) if envs else ["There is no environment yet."]


def _removal(result: dict[str, Any]) -> list[str]:
    verb = "Would free" if result["dry_run"] else "Freed"
    return [
        *(f"  {path}" for path in result["removed"]),
        f"{verb} {result['freed_bytes'] / 2**30:.1f} GiB under {result['root']}.",
    ]


@click.group(invoke_without_command=True)
@connecting
@click.pass_context
def env(context: click.Context) -> None:
    """List, show, export, rebuild, roll back or remove environments."""
    if not context.invoked_subcommand:
        context.invoke(list_envs)


@env.command("list")
@connecting
@pass_shared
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
@pass_shared
def show(shared: Shared, name: str | None, version: str | None) -> None:
    """Check an environment, and list its packages."""
    from provision.environments import manage

    with shared.open() as cluster:
        found = manage.show(cluster, manage.known_name(cluster, name), version)
    health = f"is damaged: {found['problem']}" if found["problem"] else "is whole"
    packages = [f"  {package}" for each in found["packages"].values() for package in each]
    shared.result(
        found,
        [*_rows([found]), "", f"{found['shown']} {health}. Activate: source {found['activate']}", *packages],
    )


@env.command()
@_NAME
@_VERSION
@connecting
@pass_shared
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
@pass_shared
def rebuild(shared: Shared, /, requirements: Path, **flags: Any) -> int:
    """Build an environment from the .yml file that `env export` printed."""
    return provision_clusters(shared, {"requirements": requirements, **flags})


@env.command()
@_NAME
@connecting
@pass_shared
def rollback(shared: Shared, name: str | None) -> None:
    """Go back to the version that was in use before."""
    from provision.environments import manage

    with shared.open() as cluster:
        found = manage.roll_back(cluster, manage.known_name(cluster, name))
    shared.result(found, _rows([found]))


@env.command()
@click.argument("name")
@connecting
@pass_shared
def remove(shared: Shared, name: str) -> None:
    """Remove an environment, with all its versions."""
    from provision.environments import cleaning, manage

    with shared.open() as cluster:
        result = cleaning.remove_env(cluster, manage.known_name(cluster, name))
    shared.result(result, _removal(result))


@click.command()
@click.option("--all", "everything", is_flag=True, help="Remove everything that provision installed.")
@click.option("--dry-run", is_flag=True, help="List what would go.")
@connecting
@pass_shared
def clean(shared: Shared, everything: bool, dry_run: bool) -> None:
    """Free space: the package cache, and versions that nothing uses. Never results."""
    from provision.environments import cleaning

    with shared.open(read_only=dry_run) as cluster:
        result = cleaning.clean(cluster, everything, dry_run)
    shared.result(result, _removal(result))
