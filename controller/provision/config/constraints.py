"""The versions of torch and Python that a user asks for."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from provision.core.errors import UsageError

if TYPE_CHECKING:
    from packaging.specifiers import SpecifierSet


def parse_torch(text: str | None) -> tuple[SpecifierSet, str | None]:
    """Read `2.4`, `>=2.4,<2.7`, `2.4.1+cu118`, `cu118` or `cpu` as versions and a variant."""
    spec = re.sub(r"\s+", "", text or "").lower().removeprefix("pytorch").removeprefix("torch")
    variant = re.search(r"(?:^|\+)(cpu|cu\d{2,3})(?=$|,)", spec)
    if variant:
        spec = spec.replace(variant[0], "")
    versions = _versions("" if spec == "latest" else spec)
    if versions is None or "+" in spec:
        raise UsageError(f"'{text}' is not a torch version", "write it as 2.4, '>=2.4', 2.4.1+cu118 or cpu")
    return versions, variant[1] if variant else None


def parse_python(text: str | None) -> SpecifierSet:
    versions = _versions(re.sub(r"\s+", "", text or "").lower().removeprefix("python"))
    if versions is None:
        raise UsageError(f"'{text}' is not a Python version", "write it as 3.12 or '>=3.10'")
    return versions


def _versions(spec: str) -> SpecifierSet | None:
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    if re.search(r"\d{19}", spec):  # no release has such a number, and the longest cannot be compared
        return None
    if bare := re.fullmatch(r"[=v]?(\d+(?:\.\d+){0,2})(?:\.[*x])?", spec):
        spec = f"=={bare[1]}" if bare[1].count(".") == 2 else f"=={bare[1]}.*"
    try:
        return SpecifierSet(spec)
    except InvalidSpecifier:
        return None
