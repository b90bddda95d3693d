"""Bring the build catalogue up to date from package metadata: python -m tools.refresh_catalogue --help."""

import csv
from collections.abc import Iterable
from pathlib import Path

import click
from packaging.version import Version
from pypi_simple import PYPI_SIMPLE_ENDPOINT

from provision.core.sources import PYTORCH_INDEX, SOURCES
from provision.environments.builds.catalogue import DATA
from tools.conda_rows import conda_rows
from tools.wheel_rows import Row, wheel_rows

COLUMNS = [
    *("torch", "variant", "os", "arch", "min_system", "pythons"),
    *("kernels", "doubtful_kernels", "torchvision", "torchaudio", "evidence"),
]


def merge(table: Path, fresh: Iterable[Row]) -> None:
    """Add and update rows. What the packages do not say, such as old wheels' kernels, stays."""

    def key(row: Row) -> tuple[Version, str, str, int]:
        return Version(row["torch"]), row["os"], row["arch"], int(row["variant"].strip("cpu") or 0)

    with table.open(encoding="utf-8", newline="") as file:
        rows = {key(row): row for row in csv.DictReader(file)}
    for row in fresh:
        click.echo(" ".join(row.values()), err=True)
        rows[key(row)] = rows.get(key(row), {}) | {column: cell for column, cell in row.items() if cell}
    with table.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows[name] for name in sorted(rows))


@click.command()
@click.argument("source", type=click.Choice(SOURCES))
@click.option("--since", type=Version, default="1.0", help="Read only this torch release and later ones.")
@click.option("--variant", help="For the pytorch source: which of its indexes to read, such as cu130.")
@click.option("--index", help="Read this mirror instead.")
@click.option(
    "--data", type=click.Path(exists=True, path_type=Path), default=DATA, help="The tables' folder."
)
def main(source: str, since: Version, variant: str | None, index: str | None, data: Path) -> None:
    """Update SOURCE's table. Wheels are read in place by range requests, about 10 MB of each."""
    if source == "conda-forge":
        rows = conda_rows(index or source, since)
    elif source == "pypi":
        rows = wheel_rows(index or PYPI_SIMPLE_ENDPOINT, since)
    elif variant:
        rows = wheel_rows(f"{index or PYTORCH_INDEX}/{variant}", since)
    else:
        raise click.UsageError("the pytorch source needs --variant")
    merge(data / f"{source}.csv", rows)


if __name__ == "__main__":
    main()
