"""Finding a playbook by name or path, and following its `extends`."""

from pathlib import Path
from typing import Any

from provision.config.playbook_folders import SUFFIXES, playbook_files, playbook_names
from provision.config.schema import Playbook
from provision.config.text_file import is_file, path_from
from provision.config.validation import read_checked
from provision.core.errors import UsageError, suggest


def is_path(name: str) -> bool:
    return not name.startswith("ssh://") and (name.endswith(SUFFIXES) or "/" in name)


def find(name: str, beside: Path, but_not: Path | None = None) -> Path | None:
    if is_path(name):
        return path_from(beside, name)
    return next((path for path in playbook_files() if path.stem == name and path != but_not), None)


def read_with_parents(path: Path, children: tuple[Path, ...] = ()) -> dict[str, Any]:
    if path.resolve() in children:
        raise UsageError(f"{path} extends itself, through {children[-1].name}", "remove one `extends` line")
    values = read_checked(path, Playbook)
    if name := values.pop("extends", None):
        siblings = (path.with_name(name + suffix) for suffix in SUFFIXES if not is_path(name))
        sibling = next((each for each in siblings if each != path and is_file(each)), None)
        parent = sibling or find(name, path.parent, but_not=path)
        if parent is None:
            raise UsageError(
                f"{path} extends '{name}', which is no playbook", suggest(name, playbook_names())
            )
        inherited = read_with_parents(parent, (*children, path.resolve()))
        # Whatever the child sets, even to nothing, is answered.
        inherited["ask"] = {key: text for key, text in inherited.get("ask", {}).items() if key not in values}
        values = merged(inherited, values)
    return values


def merged(base: dict[str, Any], override: dict[str, Any]) -> dict[str, Any]:
    """Sections merge key by key; anything else, a list too, is replaced. None sets nothing."""
    result = dict(base)
    for key, value in override.items():
        if isinstance(value, dict):
            result[key] = merged(result.get(key, {}), value)
        elif value is not None:
            result[key] = value
    return result
