"""YAML in which every value is text, so that 3.10 and 2:15:00 stay as typed, and every key has a line."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, SequenceNode
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from provision.config.section import Location
from provision.config.text_file import UNREADABLE, read_text
from provision.core.errors import UsageError

MAX_BYTES = 128 * 1024
MAX_VALUES, MAX_DEPTH = 5000, 20


@dataclass
class YamlFile:
    path: Path
    data: dict[str, Any] = field(default_factory=dict)
    lines: dict[Location, int] = field(default_factory=dict)
    characters: int = 0  # in its values, with aliases expanded

    def place(self, location: Location) -> str:
        while location and location not in self.lines:
            location = location[:-1]
        return f"{self.path}:{self.lines.get(location, 1)}"


class _TooLarge(Exception):
    pass


def _check_size(values: int, depth: int, characters: int = 0) -> None:
    if values > MAX_VALUES:
        raise _TooLarge(f"holds more than the limit of {MAX_VALUES:,} values")
    if depth > MAX_DEPTH:
        raise _TooLarge(f"is nested too deeply: the limit is {MAX_DEPTH} levels")
    if characters > MAX_BYTES:
        raise _TooLarge(f"stands for more than the limit of {MAX_BYTES >> 10} KiB")


class _BoundedComposer(Composer):
    """Stops at a limit, where the parser would take seconds to reach the file's end."""

    def __init__(self, loader: Any = None) -> None:
        super().__init__(loader)
        self._values = self._levels = 0
        self.warn_double_anchors = False  # YAML allows them

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._values += index is not None  # a key has no index
        _check_size(self._values, self._levels)
        self._levels += 1
        node = super().compose_node(parent, index)
        self._levels -= 1
        return node


def read_yaml(path: Path) -> YamlFile:
    text = read_text(path, MAX_BYTES)
    file, yaml = YamlFile(path), YAML(typ="safe", pure=True)
    yaml.Composer = _BoundedComposer
    try:
        documents = [_plain(node, (), file) for node in yaml.compose_all(text)]
    except MarkedYAMLError as error:
        line = (error.problem_mark or error.context_mark).line
        tabbed = "\t" in "".join(text.splitlines()[line : line + 1])
        hint = "use spaces, not tabs" if tabbed else "check the indentation, and quote values with : { or ["
        raise UsageError(f"{path}:{line + 1}: this is not valid YAML: {error.problem}", hint) from error
    except YAMLError as error:
        raise UsageError(f"{path}: {str(error).splitlines()[0]}", "remove that character") from error
    except (AssertionError, ValueError, OverflowError) as error:  # the parser's own, which name no line
        raise UsageError(f"{path} is not valid YAML", "check its %YAML line and its \\U escapes") from error
    except _TooLarge as error:
        raise UsageError(
            f"{path} {error}", "is it the right file? An alias counts each time it is used"
        ) from error
    documents = [document for document in documents if document is not None]
    if len(documents) > 1:
        raise UsageError(f"{path} holds more than one YAML document", "remove the --- line between them")
    if documents and not isinstance(documents[0], dict):
        raise UsageError(f"{path}:1: expected lines of the form `key: value`", "put a space after each colon")
    file.data = documents[0] if documents else {}
    return file


def as_yaml(value: Any) -> str:
    """Other people's words stay values: anything unusual is quoted, as in JSON."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    plain = isinstance(value, str) and re.fullmatch(r"[\w/][\w./{}@-]*", value) and value.lower() != "null"
    if plain:
        return str(value)
    # JSON writes a character beyond U+FFFF as two escapes, which YAML does not join.
    text = json.dumps(value, ensure_ascii=False)
    return re.sub(r"[^ -~]", lambda odd: f"\\U{ord(odd[0]):08x}", text)


def _plain(node: Node, location: Location, file: YamlFile) -> Any:
    file.lines.setdefault(location, node.start_mark.line + 1)
    # Aliases can make a small file stand for a huge one.
    file.characters += len(node.value) if isinstance(node.value, str) else 0
    _check_size(len(file.lines) - 1, len(location), file.characters)
    if isinstance(node, SequenceNode):
        items = (_plain(item, (*location, index), file) for index, item in enumerate(node.value))
        return [item for item in items if item is not None]
    if isinstance(node, MappingNode):
        return _mapping(node, location, file)
    if str(node.tag).endswith(":null"):
        return None
    if UNREADABLE in node.value:
        raise UsageError(f"{file.place(location)}: this value is not in UTF-8", "save the file as UTF-8")
    if re.search("[\0\ud800-\udfff]", node.value):
        raise UsageError(
            f"{file.place(location)}: this value escapes no usable character", "put it in single quotes"
        )
    # A word processor's quotes.
    quoted = node.value[:1] + node.value[-1:] in ("\u201c\u201d", "\u2018\u2019")
    return node.value[1:-1] if quoted and not getattr(node, "style", None) else node.value


def _mapping(node: MappingNode, location: Location, file: YamlFile) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key_node, value_node in node.value:
        key, line = key_node.value, key_node.start_mark.line + 1
        if not isinstance(key, str):
            raise UsageError(
                f"{file.path}:{line}: a key must be a word", "quote values that start with { or ["
            )
        if key in mapping:
            first = file.lines[(*location, key)]
            raise UsageError(
                f"{file.path}:{line}: '{key}' is already set on line {first}", "keep one of them"
            )
        file.lines[(*location, key)] = line
        file.characters += len(key)
        mapping[key] = _plain(value_node, (*location, key), file)
    inherited = mapping.pop("<<", [])
    for base in inherited if isinstance(inherited, list) else [inherited]:
        mapping = (base if isinstance(base, dict) else {"<<": base}) | mapping
    return {key: value for key, value in mapping.items() if value is not None}
