"""The values in the YAML that PyYAML and OmegaConf write, by dotted name. Pure, and it runs nothing in the file."""

from __future__ import annotations

import re

MAX_DEPTH = 20
_KEY = re.compile(r"""('[^']*'|"[^"]*"|[^\s'"#?\[{-].{0,200}?):(?: +(.*))?""")
_PROPERTIES = re.compile(r"(?:[&!]\S*(?: +|$))*")  # anchors and tags
_OBJECT = re.compile(r"!!python/object(?!:argparse\.Namespace)|!!binary")


def read_flat(text: str) -> dict[str, str]:
    """A list is one value, such as `[64, 64]`. Pickled objects, aliases and lists of mappings are left out."""
    lines = [line.rstrip() for line in text.splitlines() if line.strip()[:1] not in ("", "#")]
    found: dict[str, str] = {}
    _read_mapping(lines, (), found)
    return found


def _read_mapping(lines: list[str], path: tuple[str, ...], found: dict[str, str]) -> None:
    for head, body in _entries(lines, " -"):
        entry = _KEY.fullmatch(head)
        if not entry or _OBJECT.search(entry[2] or ""):
            continue
        name, value = (*path, _unquoted(entry[1])), _PROPERTIES.sub("", entry[2] or "", 1)
        if value:
            if value[0] != "*" and value != "{}":
                first = [] if value[0] in "|>" else [value]
                found[".".join(name)] = _unquoted(" ".join([*first, *map(str.strip, body)]))
        elif body and body[0].lstrip().startswith("-"):
            items = _read_list(body, len(path))
            if items:
                found[".".join(name)] = items
        elif len(path) < MAX_DEPTH:
            _read_mapping(body, name, found)


def _read_list(lines: list[str], depth: int) -> str | None:
    items = []
    for head, body in _entries(lines, " "):
        value = _PROPERTIES.sub("", head[2:], 1)
        if value.startswith("- ") and depth < MAX_DEPTH:
            inner = _read_list([value, *(line[2:] for line in body)], depth + 1)
            if not inner:
                return None
            items.append(inner)
        elif not value or value[0] == "*" or _KEY.fullmatch(value) or _OBJECT.search(head):
            return None
        else:
            items.append(_unquoted(" ".join([value, *map(str.strip, body)])))
    return f"[{', '.join(items)}]"


def _entries(lines: list[str], goes_on_with: str) -> list[tuple[str, list[str]]]:
    """Each line at the first one's depth, with the lines that belong to it."""
    indent = len(lines[0]) - len(lines[0].lstrip()) if lines else 0
    entries: list[tuple[str, list[str]]] = []
    for line in (each[indent:] for each in lines):
        if entries and line[:1] in goes_on_with:
            entries[-1][1].append(line)
        else:
            entries.append((line, []))
    return entries


def _unquoted(text: str) -> str:
    if len(text) > 1 and text[0] == text[-1] == "'":
        return text[1:-1].replace("''", "'")
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else text
