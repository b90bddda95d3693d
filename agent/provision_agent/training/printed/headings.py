"""Lines that have no values, and say whose the next ones are."""

from __future__ import annotations

import re

from provision_agent.training.printed.names import COUNTER_OF, split_named, with_split
from provision_agent.training.printed.steps import Step

_COUNTER = re.compile(
    r"(?:^|[^\w /]|\b(?:info|learning|training|starting)) *"
    r"(?:(?P<name>epoch|iteration|step)[ :#\[]{1,4}(?P<value>\d{1,18})(?: ?(?:/|of) ?(?P<total>\d{1,18}))?)\W*$"
)
_COUNTERS_IN_BRACKETS = re.compile(r"\[(?:,?(?:epoch|step|batch)=[\d/]+){1,3}\]:?\s*$")
# A few words before a colon or between rules. `Validating...` is followed by anything.
_TITLE = re.compile(r"(?:^|[\]|:\d-] )\W*(?:[a-z]+ ){0,4}[a-z]+ ?(?::|[*=#-]{3,})\s*$")
_LISTED = re.compile(r"\s+([\w/.@-]+) *[:=] *(?:-?\d+(\.\d))?\S*\s*")
_KIND_OF_DETECTION = re.compile(r"iou metric: (\w+)\s*$")


def counters_heading(text: str, counters: Step) -> Step | None:
    """`counters` are those in the text, which may only be prose that mentions them."""
    if _COUNTERS_IN_BRACKETS.search(text):
        return counters
    found = _COUNTER.search(text)
    if not found or not (found["total"] or found["name"] == "epoch"):
        return None
    counter = COUNTER_OF[found["name"]]
    return Step({counter: float(found["value"])}, {counter: float(found["total"])} if found["total"] else {})


class TitledLines:
    """The lines under `Validation:`. They end where the indent does, or with a name that has been seen."""

    def __init__(self) -> None:
        self.split = ""
        self._indent: int | None = None
        self._names: set[str] = set()

    def take_prose(self, text: str) -> bool:
        """A line without values. Returns whether it is a title."""
        title, kind = _TITLE.search(text), _KIND_OF_DETECTION.match(text)
        split = kind[1] if kind else split_named(title[0]) if title else ""
        if split or not self._indent:
            self.split, self._indent, self._names = split, None, set()
        return bool(split)

    def note_indent(self, text: str) -> None:
        indent = len(text) - len(text.lstrip())
        if self._indent is None:
            self._indent = indent
        elif indent < self._indent:
            self.split, self._indent = "", None

    def lists(self, text: str) -> bool:
        """Whether it is a value, which elsewhere would be a setting. Settings too have titles such as `eval:`."""
        found = _LISTED.fullmatch(text) if self.split else None
        return bool(found and (self._names or found[1].startswith(f"{self.split}_")) and found[2])

    def named(self, step: Step) -> Step:
        names = step.measured
        if len(names) < len(step.values) or not self._names.isdisjoint(names):
            self.split = ""
        if not self.split:
            return step
        self._names.update(names)
        return Step({with_split(self.split, name): step.values[name] for name in names}, {})
