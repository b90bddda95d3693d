"""The named numbers in one line of lower-case text. Pure."""

from __future__ import annotations

import re
from itertools import chain

from provision_agent.training.printed.names import (
    COUNTER_OF,
    HELD_OUT,
    SPLITS,
    is_bookkeeping,
    is_measure,
    with_split,
)
from provision_agent.training.printed.spellings import respelled
from provision_agent.training.printed.steps import NUMBER, Step, is_fraction, number_in

_PAIR = re.compile(
    rf"""(?<![\w/.@-])(?P<name>[a-z][\w/.@-]{{0,60}})(?:\ ?\((?P<unit>[a-z%/]{{1,10}})\))?["']?
    (?:\ *(?P<sign>[-=]>|[:=])\s*|\ is\ |\ -\ |\s+)(?:["'\[(]\ *)?(?:(?:tensor|array|np\.float\d+)\(\[?)?
    (?P<value>{NUMBER})(?:\ ?/\ *(?P<total>\d{{1,12}}))?(?:%|ms|s|db)?(?![\w/]|[.:-]\d)
    (?:\ *\(\ *(?P<mean>{NUMBER})\))?""",
    re.VERBOSE | re.ASCII,
)
# [epoch, step], [epoch][step/steps], [epoch/epochs][step/steps], and `step/steps batches`
_BRACKETS = re.compile(
    r"^\[(?P<epoch>\d+), *(?P<step>\d+)\]|\[(?P<e>\d+)(?:/(?P<epochs>\d+))?\] *\[ *(?P<s>\d+)/ *(?P<steps>\d+)\]"
)
_BATCHES = re.compile(r"(?<!\d)(\d+)/ *(\d+) batches")
_ALSO_BARE = {"lr", "time", "mfu", "dt", "norm", "rate", "ms/batch", "grad_norm", "gnorm", "data"}
_PROSE_WORDS = "the a an is was were are be to than that this we you it of in and about will not has have"
_PROSE = re.compile(rf"\b(?:{_PROSE_WORDS.replace(' ', '|')})\b(?![:=])")
# A name of several words goes back no further than one of these.
_BEFORE_A_NAME = {
    *_PROSE_WORDS.split(),
    "at", "on", "for", "from", "with", "after", "by", "info", "debug", "warning", "root", "main", "log",
    "result", "results", "summary", "stats", "metrics", "set", "done", "finished", "complete", "completed",
    "end", "ended", "got",
}  # fmt: skip
_UNITS = {
    "s", "ms", "sec", "secs", "seconds", "min", "mins", "minutes", "h", "batches", "steps", "iters", "samples",
    "tokens", "mb", "gb", "mib", "gib",
}  # fmt: skip
_UNSAID = {"mean", "avg", "average", "avg.", "current", "running"}
_NOT_BEFORE_A_COUNTER = {"per", "best", "total", "max", "min", "warmup", "every", "next"}
_WORD = re.compile(r"""(?P<opening>["'(\[{|*]*)(?P<word>[a-z]+(?:-[a-z]+)?|avg\.|top[15]|l[12]|f1)""")
_SPLITS = {*SPLITS.split("|")}
_TRAINING = re.compile(r"\btrain(?:ing)?\b")
MAX_REPEATS = 50  # of one name in a line
MAX_WORDS = 4  # before the last of a name


def from_pairs(text: str) -> tuple[Step, bool]:
    """The named numbers in a line, and whether it is a line of training, not prose that has numbers in it."""
    text = respelled(text)
    line = _Line(text)
    for pair in _PAIR.finditer(text):
        line.take(pair)
    if line.is_held_out:
        line.step.values.pop("step_in_epoch", None)
        line.step.totals.pop("step_in_epoch", None)
    return line.step, line.is_training()


class _Line:
    def __init__(self, text: str) -> None:
        self._text, self.step = text, _counters_in(text)
        self._end, self._rest = 0, ""  # where the last pair ended, and all that is in no pair
        self._split = ""  # as last named, for the measures that follow
        self.is_held_out = False  # the whole line is, as after `Test:`
        self._signed = self._bare = self._fractions = 0  # measures by how they are written, and any values

    def take(self, pair: re.Match[str]) -> None:
        name, has_fraction = pair["name"], bool(pair["total"]) or is_fraction(pair["value"])
        if not (pair["sign"] or has_fraction or name in COUNTER_OF):
            return
        gap = self._text[self._end : pair.start()]
        words, before = _words_before(gap)
        is_counter = name in COUNTER_OF and not (words and words[-1] in _NOT_BEFORE_A_COUNTER)
        if is_counter:
            if pair["unit"] not in (None, "train"):  # an evaluation counts its own
                return
            self._note_split(gap, gap)
            self._count("global_step" if words[-1:] == ["global"] and name == "step" else name, pair)
        else:
            whole = _joined(words, name, pair["unit"])
            if whole in _SPLITS:
                if not pair["sign"] or "." not in pair["value"]:
                    return
                whole = self._of_split(whole)
            if not pair["sign"] and not (has_fraction and (is_measure(name) or name in _ALSO_BARE)):
                return
            self._note_split(gap, before)
            if not is_bookkeeping(whole) and not is_bookkeeping(name):
                self._measure(whole, "_".join([*words, name]), pair, has_fraction)
        self._end, self._rest = pair.end(), f"{self._rest} {before}"

    def is_training(self) -> bool:
        values, rest = self.step.values, f"{self._rest} {self._text[self._end :]}"
        if not self.step.measured:
            return False
        prose = len(_PROSE.findall(rest.replace("end of", "")))
        is_counted = "step" in values or "epoch" in values
        is_only_pairs = "=" in self._text and not re.search(r"\w", rest)
        is_plain = (is_counted or is_only_pairs) and not prose and self._fractions
        has_measures = (self._signed and prose < 2) or (self._bare and prose < 1 + is_counted)
        return bool(has_measures or is_plain or (is_counted and is_only_pairs))

    def _note_split(self, gap: str, outside_the_name: str) -> None:
        found = HELD_OUT.search(gap)
        if found:
            is_heading = found.end() <= len(outside_the_name)
            is_named = not is_heading and found[0] in _SPLITS
            self._split = (found[0] if is_named else found[1]) + "_ema" * ("(ema)" in gap)
            self.is_held_out |= is_heading and not (self._signed or self._bare)
        elif self._split and not self.is_held_out and _TRAINING.search(gap):
            self._split = ""

    def _count(self, name: str, pair: re.Match[str]) -> None:
        counter = COUNTER_OF[name]
        is_in_epoch = counter == "step" and "[" in pair[0] and "epoch" in self.step.values
        self.step.set_counter(name, number_in(pair["value"]))
        if pair["total"]:
            self.step.totals["step_in_epoch" if is_in_epoch else counter] = float(pair["total"])

    def _of_split(self, split: str) -> str:
        """In `loss train: 0.5, val: 0.7` the second is a loss too. In `train loss: 0.5, val: 0.7` it need not be."""
        measure, _, last_split = "".join(self.step.measured[-1:]).rpartition("_")
        return f"{measure}_{split}" if measure and last_split in _SPLITS else split

    def _measure(self, name: str, in_full: str, pair: re.Match[str], has_fraction: bool) -> None:
        counts = is_measure(name) and (has_fraction or "loss" in name)
        split = self._split if counts or self.is_held_out else ""
        names = chain((name, in_full), (f"{name}_{n}" for n in range(2, MAX_REPEATS + 1)))
        in_split = (with_split(split, each) for each in names)
        free = next((each for each in in_split if each not in self.step.values), None)
        if not free:
            return
        # An evaluation's result is the mean so far, which follows the last batch's value in brackets.
        written = pair["mean"] if pair["mean"] and self.is_held_out and not pair["total"] else pair["value"]
        self.step.values[free] = number_in(written) / (float(pair["total"] or 1) or 1)
        self._fractions += has_fraction
        self._signed += counts and bool(pair["sign"])
        self._bare += counts and not pair["sign"]


def _words_before(gap: str) -> tuple[list[str], str]:
    """The words at the end of a gap that belong to the name after it, and the rest of the gap."""
    if not gap.endswith(" ") or not gap[-2:-1].strip(" |,-:]"):
        return [], gap
    parts = gap.replace("\t", "\t ").split(" ")[:-1]
    words: list[str] = []
    while parts and len(words) < MAX_WORDS:
        found = _WORD.fullmatch(parts[-1])
        if not found or found["word"] in _BEFORE_A_NAME:
            break
        if found["word"] in _UNITS and words[:1] != ["per"]:
            break
        words.insert(0, found["word"])
        parts.pop()
        if found["opening"]:
            break
    return words, " ".join(parts)


def _joined(words: list[str], name: str, unit: str | None) -> str:
    words = [word for word in words if word not in _UNSAID] + [name]
    if unit and unit != "%":
        words.insert(0 if unit in _SPLITS else len(words), unit)
    return "_".join(words)


def _counters_in(text: str) -> Step:
    found, batches = _BRACKETS.search(text), _BATCHES.search(text) if "batches" in text else None
    values, totals = {}, {}
    if found:
        values = {"epoch": found["epoch"] or found["e"], "step_in_epoch": found["step"] or found["s"]}
        totals = {"epoch": found["epochs"], "step_in_epoch": found["steps"]}
    elif batches:
        values, totals = {"step_in_epoch": batches[1]}, {"step_in_epoch": batches[2]}
    return Step(
        *({name: float(each[:18]) for name, each in kind.items() if each} for kind in (values, totals))
    )
