"""Where playbooks are kept. It imports no schema, so that shell completion stays quick."""

from pathlib import Path

from provision.core.home import config_folder, shipped_folder

SUFFIXES = (".yaml", ".yml")


def user_folder() -> Path:
    return config_folder() / "playbooks"


def playbook_files() -> list[Path]:
    """The user's own first, since they hide shipped ones of the same name."""
    folders = (user_folder(), shipped_folder("playbooks"))
    return [path for folder in folders for path in sorted(folder.glob("*")) if path.suffix in SUFFIXES]


def playbook_names() -> set[str]:
    return {path.stem for path in playbook_files()}
