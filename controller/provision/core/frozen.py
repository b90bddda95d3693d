"""`@frozen` is `@dataclass(frozen=True)`, made in a quarter of the time.

dataclasses compiles six methods for each such class, and a command imports a hundred classes. Here only `__init__`
is compiled. They are still dataclasses, as the docs promise of results.
"""

from dataclasses import FrozenInstanceError, dataclass, field, fields
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:  # typing has it from Python 3.11

    def dataclass_transform(**_):
        return lambda decorator: decorator


Instance = TypeVar("Instance")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: type[Instance]) -> type[Instance]:
    cls.__doc__ = cls.__doc__ or cls.__name__  # or one is made from the signature, which is slow
    made: Any = dataclass(cls, eq=False, repr=False)
    key = attrgetter("__class__", *(each.name for each in fields(made) if each.compare))
    made.__eq__ = lambda self, other: key(self) == key(other) if type(other) is type(self) else NotImplemented
    made.__hash__ = lambda self: hash(key(self))
    made.__repr__, made.__setattr__ = _repr, _set_once
    return cls


def _repr(self: Any) -> str:
    shown = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"


def _set_once(self: object, name: str, value: object) -> None:
    if name in self.__dict__:
        raise FrozenInstanceError(f"cannot assign to field {name!r}")
    self.__dict__[name] = value
