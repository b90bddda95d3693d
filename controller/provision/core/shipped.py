"""Folders that ship inside the wheel but stand beside the code in a checkout."""

from pathlib import Path


def shipped_folder(name: str) -> Path:
    package = Path(__file__).parents[1]
    return package / name if (package / name).is_dir() else package.parents[1] / name
