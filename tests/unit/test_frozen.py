"""`@frozen` against the standard library's frozen dataclass."""

import copy
import dataclasses
import itertools

import pytest

from provision.core.frozen import frozen


def classes(decorate):
    @decorate
    class Login:
        host: str
        port: int = 22
        password: str = dataclasses.field(default="", repr=False)
        seen: list = dataclasses.field(default_factory=list, compare=False)

    @decorate
    class Jump(Login):
        target: str = "login"

    return Login, Jump


def behaviour(decorate):
    login, jump = classes(decorate)
    made = [login("a"), login("a", seen=[1]), login("a", 23), login("a", password="x"), jump("a"), jump("b")]
    made += [dataclasses.replace(made[4], target="gpu"), copy.deepcopy(made[5])]
    return {
        "repr": [*map(repr, made)],
        "asdict": [*map(dataclasses.asdict, made)],
        "equal": [first == second for first, second in itertools.product([*made, ("a", 22, "")], repeat=2)],
        "in a set": [made.index(each) for each in dict.fromkeys(made)],
    }


def test_it_compares_hashes_and_prints_as_a_frozen_dataclass_does():
    ours = behaviour(frozen)
    assert ours == behaviour(dataclasses.dataclass(frozen=True))
    assert ours["in a set"] == [0, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("name", ["host", "port"])
def test_a_field_cannot_be_changed(name):
    login = classes(frozen)[0]("a")
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(login, name, 1)
    assert (login.host, login.port) == ("a", 22)
