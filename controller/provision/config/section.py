"""A section of a user's file: its keys are a class's annotations, and each value is checked against its own.

Every command reads a playbook first, and pydantic took longer to import than `ssh squeue` takes to answer.
"""

from collections.abc import Callable
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin, get_type_hints

from provision.core.errors import suggest

Location = tuple[str | int, ...]
AnySection = TypeVar("AnySection", bound="Section")
_BOOLEANS = dict.fromkeys(("true", "yes", "on", "t", "y", "1"), True)
_BOOLEANS |= dict.fromkeys(("false", "no", "off", "f", "n", "0"), False)
_FORMS = {
    str: "one value; quote it if it holds `: ` or starts with { or [",
    dict: "keys indented below it",
    list: "a list, such as [a, b]",
    bool: "true or false",
}


class Before(NamedTuple):
    """In an annotation: reshapes a value before its type is checked."""

    reshape: Callable[[Any], Any]


class After(NamedTuple):
    """In an annotation: returns the value to use, or raises ValueError("problem; hint")."""

    check: Callable[[Any], Any]


class InvalidValue(Exception):
    def __init__(self, location: Location, problem: str, hint: str = "") -> None:
        """`problem` goes on from the key's name."""
        self.location, self.problem, self.hint = location, problem, hint


class UnknownKey(InvalidValue):
    pass


class Section:
    """Read-only. An instance holds the keys that were given, and its class the defaults."""

    def __init__(self, **keys: Any) -> None:
        vars(self).update(vars(parse(type(self), keys)))

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{name} is read-only")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            getattr(self, name) == getattr(other, name) for name in vars(self) | vars(other)
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}(**{self.given()})"

    @classmethod
    @cache
    def key_types(cls) -> dict[str, Any]:
        return get_type_hints(cls, include_extras=True)

    @classmethod
    def subsections(cls) -> "dict[str, type[Section]]":
        """The keys that hold more keys, alone or in a list."""
        types = get_type_hints(cls).items()
        return {name: each for name, kind in types for each in (kind, *get_args(kind)) if _is_section(each)}

    def given(self) -> dict[str, Any]:
        """The keys that were set, as a file would hold them."""
        return {name: _plain(value) for name, value in vars(self).items()}

    def changed(self: AnySection, **keys: object) -> AnySection:
        """The new values are not checked."""
        return _holding(type(self), vars(self) | keys)


def parse(section: type[AnySection], keys: Any, location: Location = ()) -> AnySection:
    if isinstance(keys, section):
        return keys
    types = section.key_types() if _of_form(dict, keys, location) else {}
    # These come first, since a misspelt key also leaves the right one missing.
    if unknown := [name for name in keys if name not in types]:
        raise UnknownKey((*location, unknown[0]), "")
    if missing := [
        name for name in section.__annotations__ if name not in keys and not hasattr(section, name)
    ]:
        raise InvalidValue((*location, missing[0]), " is missing")
    return _holding(section, {name: _value(types[name], keys[name], (*location, name)) for name in keys})


def _value(kind: Any, value: Any, location: Location) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return _annotated(arguments[0], arguments[1:], value, location)
    if origin in (Union, UnionType):  # with None
        return None if value is None else _value(arguments[0], value, location)
    if origin is Literal:
        if value not in arguments:
            raise InvalidValue(location, f" cannot be '{value}'", suggest(str(value), arguments))
        return value
    if origin is list:
        items = enumerate(_of_form(list, value, location))
        return [_value(arguments[0], item, (*location, index)) for index, item in items]
    if origin is dict:
        return {
            _value(arguments[0], key, (*location, key)): _value(arguments[1], item, (*location, key))
            for key, item in _of_form(dict, value, location).items()
        }
    if kind is bool:
        return _of_form(bool, _BOOLEANS.get(str(value).lower()), location)
    return _of_form(str, value, location).strip() if kind is str else parse(kind, value, location)


def _annotated(kind: Any, steps: tuple[Before | After, ...], value: Any, location: Location) -> Any:
    for before in (each for each in steps if isinstance(each, Before)):
        value = before.reshape(value)
    value = _value(kind, value, location)
    for after in (each for each in steps if isinstance(each, After)):
        try:
            value = after.check(value)
        except ValueError as error:
            problem, _, hint = str(error).partition("; ")
            raise InvalidValue(location, f": {problem}", hint) from error
    return value


def _of_form(form: type, value: Any, location: Location) -> Any:
    if not isinstance(value, form):
        raise InvalidValue(location, " has the wrong form", f"it takes {_FORMS[form]}")
    return value


def _is_section(kind: object) -> bool:
    return not get_origin(kind) and isinstance(kind, type) and issubclass(kind, Section)


def _holding(section: type[AnySection], values: dict[str, Any]) -> AnySection:
    vars(made := object.__new__(section)).update(values)
    return made


def _plain(value: Any) -> Any:
    if isinstance(value, Section):
        return value.given()
    return [*map(_plain, value)] if isinstance(value, list) else value
