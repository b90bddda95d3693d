"""One moment's readings, and their compact form: tables of label sets, with a column for each metric."""

from __future__ import annotations

from typing import Any, Iterator, Tuple

Labels = Tuple[Tuple[str, str], ...]


class Readings:
    """Names lack their `provision_`."""

    def __init__(self) -> None:
        self._columns: dict[str, tuple[list[Labels], list[float]]] = {}
        self._whole: list[Any] = []

    def add_tables(self, tables: list[Any]) -> None:
        self._whole += tables

    def add(self, name: str, value: float, labels: Labels = ()) -> None:
        label_sets, values = self._columns.setdefault(name, ([], []))
        label_sets.append(labels)
        values.append(value)

    def tables(self) -> list[Any]:
        grouped: dict[tuple[Labels, ...], dict[str, list[float]]] = {}
        for name, (label_sets, values) in self._columns.items():
            grouped.setdefault(tuple(label_sets), {})[name] = values
        return self._whole + [
            [[dict(labels) for labels in label_sets], columns] for label_sets, columns in grouped.items()
        ]


def rows(tables: list[Any]) -> Iterator[tuple[str, dict[str, str], float]]:
    for label_sets, columns in tables:
        for name, values in columns.items():
            for labels, value in zip(label_sets, values):
                yield name, labels, value
