"""Checking a file against its schema, with errors that name the file, the line and the nearest key."""

from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from provision.config.text_file import path_from
from provision.config.yaml_file import YamlFile, read_yaml
from provision.core.errors import UsageError, nearest, suggest

Model = TypeVar("Model", bound=BaseModel)
_EXPECTED = {
    "string_type": "one value; quote it if it holds `: ` or starts with { or [",
    "model_type": "keys indented below it",
    "dict_type": "keys indented below it",
    "list_type": "a list, such as [a, b]",
    "bool_parsing": "true or false",
    "bool_type": "true or false",
}


def read_checked(path: Path, model: type[BaseModel]) -> dict[str, Any]:
    """The keys that the file sets, with the path of its requirements made absolute."""
    file = read_yaml(path)
    try:
        values = model.model_validate(file.data).model_dump(exclude_unset=True)
    except ValidationError as invalid:
        # A misspelt key also leaves the right one missing: the misspelling is the cause.
        first = min(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
        raise _describe(first, model, file) from invalid
    if requirements := values.get("env", {}).get("requirements"):
        values["env"]["requirements"] = str(path_from(path.absolute().parent, requirements))
    return values


def checked(values: dict[str, Any], model: type[Model]) -> Model:
    """For values that came from flags or answers, and so have no line."""
    try:
        return model.model_validate(values)
    except ValidationError as invalid:
        raise _describe(invalid.errors()[0], model, None) from invalid


def _describe(error: ErrorDetails, model: type[BaseModel], file: YamlFile | None) -> UsageError:
    location = tuple(part for part in error["loc"] if part != "[key]")
    keys = [part for part in location if isinstance(part, str)]
    place = f"{file.place(location)}: " if file else ""
    name = ".".join(keys)
    if error["type"] == "extra_forbidden":
        return UsageError(f"{place}unknown key '{name}'", _nearest_key(keys, model))
    if error["type"] == "literal_error":
        choices = error["ctx"]["expected"].split("'")[1::2]
        return UsageError(
            f"{place}{name} cannot be '{error['input']}'", suggest(str(error["input"]), choices)
        )
    if error["type"] in _EXPECTED:
        return UsageError(f"{place}{name} has the wrong form", f"it takes {_EXPECTED[error['type']]}")
    problem, _, hint = error["msg"].removeprefix("Value error, ").partition("; ")
    return UsageError(f"{place}{name}: {problem}", hint or "docs/keys.md describes every key")


def _nearest_key(keys: list[str], model: type[BaseModel]) -> str:
    every = _all_keys(model)
    siblings = [path[-1] for path in every if path[:-1] == tuple(keys[:-1])]
    word = keys[-1].lower()
    elsewhere = {path[-1]: path for path in reversed(every)}
    match = word if word in elsewhere else nearest(word, siblings) or nearest(word, elsewhere)
    if match is None or match in siblings:
        return suggest(word, siblings)
    parent = elsewhere[match][:-1]
    return f"did you mean '{match}', {'under ' + '.'.join(parent) + ':' if parent else 'not indented'}?"


def _all_keys(model: type[BaseModel], parent: tuple[str, ...] = ()) -> list[tuple[str, ...]]:
    keys = [(*parent, name) for name in model.model_fields]
    for name, field in model.model_fields.items():
        section = get_args(field.annotation)[0] if get_origin(field.annotation) is list else field.annotation
        # To Python 3.10, dict[str, str] is a type too, but not one that issubclass takes.
        if not get_origin(section) and isinstance(section, type) and issubclass(section, BaseModel):
            keys += _all_keys(section, (*parent, name))
    return keys
