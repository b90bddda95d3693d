"""catalogue.py lists what is exported, no less and no more, and the manual names each family."""

import ast
import re
from fnmatch import filter as matching
from pathlib import Path

from provision_agent.catalogue import METRICS
from provision_agent.collectors import nvml_device, smi

TOP = Path(__file__).parents[2]
SOURCES = [
    ast.parse(path.read_text(encoding="utf-8"))
    for folder in ("agent", "controller")
    for path in (TOP / folder).rglob("*.py")
]
NODES = [node for source in SOURCES for node in ast.walk(source)]


def as_pattern(node):
    """Of a string in the source, with * for what an f-string fills in."""
    if isinstance(node, ast.JoinedStr):
        return "".join(part.value if isinstance(part, ast.Constant) else "*" for part in node.values)
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def named_in_calls():
    """A reading is made by `Readings.add(name, value)`, or on the laptop by `SeriesEncoder.key(name, ...)`."""
    calls = (node for node in NODES if isinstance(node, ast.Call) and len(node.args) >= 2)
    names = (as_pattern(call.args[0]) for call in calls if getattr(call.func, "attr", None) in ("add", "key"))
    return {name for name in names if name}


def test_every_metric_that_is_exported_is_listed():
    tables = [*nvml_device.QUICK, *nvml_device.SLOW, *nvml_device.GPM_METRICS]
    names = {*named_in_calls(), *tables, *(name for name, _ in smi.FIELDS.values())}
    assert {"gpu_up", "health_status", "relay_dropped_series", "node_disk_*_bytes_total"} <= names
    assert not [name for name in names if not matching(METRICS, name)]


def test_every_metric_that_is_listed_is_exported():
    strings = [*filter(None, map(as_pattern, NODES))]
    in_calls = {name for pattern in named_in_calls() for name in matching(METRICS, pattern)}
    assert not [
        name for name in METRICS.keys() - in_calls if strings.count(name) < 2
    ]  # once is the list's own


def test_the_manual_covers_every_metric_and_names_none_that_is_not_there():
    table = re.findall(
        r"(?m)^\| (`provision_.*?) \|", (TOP / "docs/monitoring.md").read_text(encoding="utf-8")
    )
    families = re.findall(r"`provision_([\w*]+)`", " ".join(table))
    assert {name for family in families for name in matching(METRICS, family)} == set(METRICS)
    for page in (TOP / "docs").glob("*.md"):
        named = re.findall(r"`provision_((?!agent\b)[\w*]+)`", page.read_text(encoding="utf-8"))
        assert not [name for name in named if not matching(METRICS, name)], page.name
