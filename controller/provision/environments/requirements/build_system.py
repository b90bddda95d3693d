"""How a Python package is built and what it needs, read from its files without running any. Pure."""

import ast
import configparser
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import tomli
from packaging.utils import canonicalize_name

from provision.core.frozen import frozen
from provision.core.sources import OLD_SETUPTOOLS

MARKS = ("pyproject.toml", "setup.py", "setup.cfg")  # of a package's folder
_COMPILES = re.compile(r"Extension\b|ext[_-]modules|cythonize|maturin|scikit.build|mesonpy")
_IMPORTS_TORCH = re.compile(r"(?m)^([ \t]*)(?:import|from) +torch\b")
# These do not compile in place, so an editable install would need its build folder.
_NOT_EDITABLE = ("mesonpy", "scikit_build_core")


@frozen
class BuildSystem:
    backend: str
    backend_path: list[str]
    requires: list[str]  # but for torch, which has to be the environment's
    against_torch: bool
    compiles: bool
    insists_on_torch: bool  # some use it only if it is there

    @classmethod
    def of(cls, read: Callable[[str], str]) -> "BuildSystem":
        """`read` gives the text of one of MARKS, or nothing."""
        pyproject, setup = read("pyproject.toml"), read("setup.py")
        table = tomli.loads(pyproject).get("build-system", {})
        backend = str(table.get("build-backend", "setuptools.build_meta:__legacy__"))
        listed = [*map(str, table.get("requires", [OLD_SETUPTOOLS]))]
        indents = _IMPORTS_TORCH.findall(setup)
        insists = "torch" in map(name_of, listed) or "" in indents
        against_torch = insists or bool(indents)
        requires = [line for line in listed if not (against_torch and name_of(line) in ("torch", "numpy"))]
        # What backends and torch ask for only once they run.
        requires += ["wheel"] * backend.startswith("setuptools") + ["editables"] * backend.startswith(
            ("hatch", "pdm")
        )
        requires += ["ninja", "packaging", "psutil"] * against_torch + ["cmake", "ninja"] * (
            "scikit_build" in backend
        )
        compiles = against_torch or bool(
            _COMPILES.search(setup) or _COMPILES.search(backend) or "ext-modules" in pyproject
        )
        return cls(backend, [*table.get("backend-path", [])], requires, against_torch, compiles, insists)

    @property
    def is_editable(self) -> bool:
        return not self.backend.startswith(_NOT_EDITABLE)


def name_of(line: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", line.strip(), maxsplit=1)[0])


def has_cuda(names: Iterable[str]) -> bool:
    return any(name.endswith(".cu") for name in names)


def setup_keywords(setup_py: str, setup_cfg: str) -> dict[str, Any]:
    """Those of setup(). One that only running it would give is None."""
    found: dict[str, Any] = {}
    with suppress(configparser.Error):
        (cfg := configparser.ConfigParser(interpolation=None)).read_string(setup_cfg)
        if name := cfg.get("metadata", "name", fallback=None):
            found["name"] = name
        if listed := cfg.get("options", "install_requires", fallback=""):
            found["install_requires"] = None if listed.startswith("file:") else listed
        if cfg.has_section("options.extras_require"):
            found["extras_require"] = dict(cfg["options.extras_require"])
    try:
        arguments = setup_arguments(setup_py)
    except (SyntaxError, ValueError, RecursionError):
        return {**found, "install_requires": None}
    for name, value in arguments:
        found[name or "install_requires"] = _literal(value) if name else None
    return found


def setup_arguments(setup_py: str) -> list[tuple[str | None, ast.expr]]:
    """`**options` has no name."""
    nodes = [*ast.walk(ast.parse(setup_py))]
    calls = [
        each for each in nodes if isinstance(each, ast.Call) and ast.unparse(each.func).endswith("setup")
    ]
    return [(each.arg, _assigned(each.value, nodes)) for call in calls for each in call.keywords]


def _assigned(value: ast.expr, nodes: list[ast.AST]) -> ast.expr:
    """Sees through a variable that is set once and used once."""
    if (
        isinstance(value, ast.Name)
        and sum(isinstance(each, ast.Name) and each.id == value.id for each in nodes) == 2
    ):
        name = value.id
        assigned = (
            each.value
            for each in nodes
            if isinstance(each, ast.Assign) and ast.unparse(each.targets[0]) == name
        )
        return next(assigned, value)
    return value


def _literal(value: ast.expr) -> Any:
    with suppress(ValueError, TypeError):
        return ast.literal_eval(value)
    return None
