"""A site's rules for requests: rewriting what provision chose to suit them, and finding them out. Pure.

A refusal's words differ from site to site, so only whether a form is accepted counts.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from provision.config import schema
from provision.core import units
from provision.core.formatting import clock
from provision.core.frozen import frozen
from provision.schedulers.slurm import options as sbatch
from provision.schedulers.slurm.options import Options

GPUS = "the GPUs"  # stands for whichever option asks for them
_OPTION_OF = {"cpus": "cpus-per-task", "memory": "mem"}  # by the playbook's word
_NOT_SIZES = ("account", "qos", "partition", "reservation", "job-name")
_SHORTER_TIMES_S = (600, 1800, 3600)
_VALUES = {
    "omit": r"[a-z-]+",
    "gpu_option": r"gres|gpus-per-node|gpus",
    "typed_gpus": r"yes|no",
    "min_time": r"\d{1,9}",
    "add": r"(nodes|account|qos)=[\w.+@-]+",
}


class Rule(NamedTuple):
    kind: str
    value: str

    @property
    def is_valid(self) -> bool:
        return bool(self.kind in _VALUES and re.fullmatch(_VALUES[self.kind], self.value, re.ASCII))

    def __str__(self) -> str:
        if self.kind == "min_time":
            return f"asks for at least {int(self.value) // 60} minutes"
        if self.kind == "typed_gpus":
            return "names the GPU type" if self.value == "yes" else "names no GPU type"
        verbs = {"omit": "leaves out", "add": "adds", "gpu_option": "asks for GPUs with"}
        return f"{verbs[self.kind]} --{self.value}"


@frozen
class SbatchRequest:
    options: Options
    chosen: frozenset[str] = frozenset()  # by provision. The rest is the user's, and is never altered.
    gpu_type: str | None = None  # one that the planned partition has
    longest_s: int | None = None  # that partition's limit

    def without_users_size(self) -> "SbatchRequest":
        kept = {*self.chosen, *_NOT_SIZES, *(sbatch.GPU_OPTIONS if GPUS in self.chosen else ())}
        return replace(self, options={name: value for name, value in self.options.items() if name in kept})

    def under(self, rules: list[Rule]) -> Options:
        """Of two rules of one kind, the later counts."""
        omitted = {rule.value for rule in rules if rule.kind == "omit"} & self.chosen
        options = {name: value for name, value in self.options.items() if name not in omitted}
        last = dict(rules)
        least_s = int(last.get("min_time", 0))
        if "time" in self.chosen and (sbatch.time_limit_s(options) or least_s) < least_s:
            options["time"] = clock(min(least_s, self.longest_s or least_s))
        # With no partition, only the type keeps the job on the GPUs that its environment was built for.
        is_typed = last.get("typed_gpus", "yes" if "partition" in omitted else "no") == "yes"
        if GPUS in self.chosen and (asked := sbatch.gpu_request(options)):
            gpu_type = asked[1] or (self.gpu_type if is_typed else None)
            options = sbatch.with_gpus(options, asked[0], gpu_type, last.get("gpu_option", "gres"))
        added = dict(rule.value.split("=") for rule in rules if rule.kind == "add")
        if sbatch.tasks_per_node(options) > 1 and "ntasks-per-node" not in options:
            added.pop("nodes", None)  # the tasks may be meant for several
        return options | {name: value for name, value in added.items() if name not in options}


def stated_rules(site: schema.SlurmSection) -> list[Rule]:
    rules = [Rule("omit", _OPTION_OF.get(word, word)) for word in site.omit]
    values = {
        "gpu_option": site.gpu_option,
        "typed_gpus": {True: "yes", False: "no", None: None}[site.typed_gpus],
        "min_time": site.min_time and str(units.seconds(site.min_time, "m")),
    }
    return rules + [Rule(kind, value) for kind, value in values.items() if value]


def additions(associations: str, has_normal_qos: bool) -> tuple[list[Rule], list[str]]:
    """From sacctmgr's `account|qos|defaultqos`: what can be added without making a choice, and the user's accounts."""
    rows = [cells for line in associations.splitlines() if len(cells := line.strip().split("|")) == 3]
    accounts = sorted({row[0] for row in rows})
    allowed = {name for row in rows for name in row[1].split(",") if name}
    allowed = allowed or ({"normal"} if has_normal_qos else set())
    usual = {row[2] for row in rows if row[2]} or (allowed & {"normal"}) or allowed
    found = {"account": accounts, "qos": sorted(usual)}
    rules = [Rule("add", f"{name}={values[0]}") for name, values in found.items() if len(values) == 1]
    return [rule for rule in rules if rule.is_valid], accounts


def find_rules(
    request: SbatchRequest, stated: list[Rule], more: list[Rule], accepts: Callable[[Options], bool]
) -> list[Rule] | None:
    """The fewest under which the site takes the request, if it does under any."""

    def works(rules: list[Rule]) -> bool:
        return accepts(request.under([*rules, *stated]))

    found = next(filter(works, _candidates(request, more)), None)
    for rule in [*(found or [])]:
        rest = [each for each in found or [] if each != rule]
        shorter = [s for s in _SHORTER_TIMES_S if rule.kind == "min_time" and s < int(rule.value)]
        milder = [rest, *([*rest, Rule("min_time", str(seconds))] for seconds in shorter)]
        found = next(filter(works, milder), found)
    return found


def _candidates(request: SbatchRequest, more: list[Rule]) -> Iterator[list[Rule]]:
    """First all that sites commonly want, at once. Then each alone, for a site that also wants what others forbid."""
    common = [Rule("omit", name) for name in ("mem", "cpus-per-task", "ntasks", "exclude")]
    common += [Rule("typed_gpus", "yes"), Rule("min_time", "3600"), Rule("add", "nodes=1"), *more]
    common = [rule for rule in common if request.under([rule]) != request.under([])]
    no_partition = Rule("omit", "partition")
    yield []
    for form in ([], [Rule("gpu_option", "gpus-per-node")], [Rule("gpu_option", "gpus")]):
        yield [*common, *form]
        yield [*common, *form, no_partition]
    rare = [
        Rule("gpu_option", "gpus-per-node"),
        Rule("min_time", "14400"),
        Rule("omit", "time"),
        Rule("omit", "nodes"),
    ]
    yield from ([rule] for rule in (no_partition, *common, *rare))
    yield [Rule("typed_gpus", "no"), no_partition]
