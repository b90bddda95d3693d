"""Checking a file against its schema, with errors that name the file, the line and the nearest key."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from provision.config.section import AnySection, InvalidValue, Section, UnknownKey, parse
from provision.config.text_file import path_from
from provision.core.errors import UsageError, nearest, suggest

if TYPE_CHECKING:
    from provision.config.yaml_file import YamlFile


def read_checked(path: Path, section: type[Section]) -> dict[str, Any]:
    """The keys that the file sets, with the path of its requirements made absolute."""
    from provision.config.yaml_file import read_yaml

    file = read_yaml(path)
    values = checked(file.data, section, file).given()
    if requirements := values.get("env", {}).get("requirements"):
        values["env"]["requirements"] = str(path_from(path.absolute().parent, requirements))
    return values


def checked(values: dict[str, Any], section: type[AnySection], file: "YamlFile | None" = None) -> AnySection:
    """Values that came from flags or answers have no file, and so no line."""
    try:
        return parse(section, values)
    except InvalidValue as invalid:
        keys = [part for part in invalid.location if isinstance(part, str)]
        place, name = f"{file.place(invalid.location)}: " if file else "", ".".join(keys)
        if isinstance(invalid, UnknownKey):
            raise UsageError(f"{place}unknown key '{name}'", _nearest_key(keys, section)) from invalid
        hint = invalid.hint or "docs/keys.md describes every key"
        raise UsageError(f"{place}{name}{invalid.problem}", hint) from invalid


def _nearest_key(keys: list[str], section: type[Section]) -> str:
    every = _all_keys(section)
    siblings = [path[-1] for path in every if path[:-1] == tuple(keys[:-1])]
    word = keys[-1].lower()
    elsewhere = {path[-1]: path for path in reversed(every)}
    match = word if word in elsewhere else nearest(word, siblings) or nearest(word, elsewhere)
    if match is None or match in siblings:
        return suggest(word, siblings)
    parent = elsewhere[match][:-1]
    return f"did you mean '{match}', {'under ' + '.'.join(parent) + ':' if parent else 'not indented'}?"


def _all_keys(section: type[Section], parent: tuple[str, ...] = ()) -> list[tuple[str, ...]]:
    keys = [(*parent, name) for name in section.key_types()]
    for name, inner in section.subsections().items():
        keys += _all_keys(inner, (*parent, name))
    return keys
