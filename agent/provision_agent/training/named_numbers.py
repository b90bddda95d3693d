"""The named numbers in one line of text or JSON. Pure."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Dict, NamedTuple

Numbers = Dict[str, float]
_NUMBER = r"[-+]?(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+(?:\.\d+|\.(?=,))?|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
_SPLITS = "train|training|val|valid|validation|test|eval|dev"
_PAIR = re.compile(
    rf"""(?<![\w/.@-])(?:(?P<split>{_SPLITS}|best|learning|grad) +(?:(?:avg|average|mean) +)?)?
    (?P<name>[a-z][\w/.@-]{{0,60}})["']?(?P<sign>\ ?[:=]\s*|\s+)(?:["'\[(]\ *)?(?:tensor\(|np\.float\d+\()?
    (?P<value>{_NUMBER})(?:\ ?/\ *(?P<total>\d{{1,12}}))?(?:%|ms|s)?(?![\w/]|[.:-]\d)""".replace(
        " +", r"\ +"
    ),
    re.VERBOSE | re.ASCII,
)
# [epoch, step], [epoch][step/steps], [epoch/epochs][step/steps], and `step/steps batches`
_BRACKETS = re.compile(
    r"^\[(?P<epoch>\d+), *(?P<step>\d+)\]|\[(?P<e>\d+)(?:/(?P<epochs>\d+))?\] *\[ *(?P<s>\d+)/ *(?P<steps>\d+)\]"
)
_BATCHES = re.compile(r"(?<!\d)(\d+)/ *(\d+) batches")
HELD_OUT = re.compile(r"(?<![\w/-])(test|val|eval)(?:id|idation|idating|ing|uation|uating)?(?![\w/=-])")
_MEASURE = re.compile(
    r"(?:^|[_/.-])(?:\w*loss|acc|accuracy|ppl|perplexity|f1|auc|auroc|reward|return|mse|rmse|mae|bleu|rouge\w*|wer|cer"
    r"|m?iou|map|psnr|ssim|fid|dice|precision|recall|top[15]|nll|elbo|err|error)\d*(?:$|[_/.@-])"
)
_SETTING = re.compile(r"(?:weight|scale|coef|factor|ratio|alpha|margin|threshold|type|window|lambda)$")
_ALSO_BARE = {"lr", "time", "mfu", "dt", "norm", "rate", "ms/batch", "grad_norm", "data"}
_COUNTERS = {"epoch": "epoch", "batch": "step_in_epoch"}
_COUNTERS.update(dict.fromkeys(("step", "global_step", "iter", "iteration", "it", "update"), "step"))
_PROSE = re.compile(
    r"\b(?:the|a|an|is|was|were|are|be|to|than|that|this|we|you|it|of|in|and|about|will|not|has|have)\b(?![:=])"
)


class Step(NamedTuple):
    values: Numbers
    totals: Numbers  # what `step`, `step_in_epoch` and `epoch` go up to


def with_totals(values: Numbers) -> Step:
    """Where values come by name, `total_steps` and `total_epochs` say how long the run is."""
    totals = {name: values.pop(f"total_{name}s") for name in ("step", "epoch") if f"total_{name}s" in values}
    return Step(values, {name: total for name, total in totals.items() if 0 < total < 1e18})


def is_measure(name: str) -> bool:
    return bool(_MEASURE.search(name.lower())) and not _SETTING.search(name)


def from_json(text: str) -> Step | None:
    start = text.find('{"')
    try:
        document = json.loads(text[start:]) if start >= 0 else None
    except (ValueError, RecursionError):
        return None
    if not isinstance(document, dict):
        return None
    items = list(document.items())
    for name, inner in document.items():
        if isinstance(inner, dict):
            items += [(f"{name}/{key}", value) for key, value in inner.items()]
    values: Numbers = {}
    for name, value in items:
        if type(value) in (int, float) or (isinstance(value, str) and re.fullmatch(_NUMBER, value.lower())):
            with suppress(ValueError, OverflowError):
                counter = _COUNTERS.get(name.lower())
                values[counter if counter and counter != "step_in_epoch" else name] = float(value)
    is_named = any(is_measure(name) or name in ("step", "epoch") for name in values)
    is_all_floats = all(isinstance(value, float) for value in document.values())
    return with_totals(values) if is_named or is_all_floats else Step({}, {})


def from_pairs(text: str) -> tuple[Step, bool]:
    """The named numbers in a line, and whether it is a line of training, not prose that has numbers in it."""
    pairs, rest = list(_PAIR.finditer(text)), text
    first = next((pair for pair in pairs if is_measure(pair["name"])), None)
    held_out = HELD_OUT.search(text, 0, first.start()) if first else None
    step = _counters_in(text)
    signed = bare = 0  # measures, by how they are written
    for pair in pairs:
        name, value = pair["name"], float(pair["value"].replace(",", ""))
        is_signed = bool(pair["sign"].strip())
        is_fraction = bool(pair["total"]) or not pair["value"].lstrip("+-").replace(",", "").isdigit()
        counter = _COUNTERS.get(name)
        if counter:
            step.values.setdefault(counter, value)
            is_in_epoch = counter == "step" and "[" in pair[0] and "epoch" in step.values
            if pair["total"]:
                step.totals["step_in_epoch" if is_in_epoch else counter] = float(pair["total"])
        elif not re.fullmatch(_SPLITS, name) and (
            is_signed or (is_fraction and (is_measure(name) or name in _ALSO_BARE))
        ):
            split = pair["split"] or (held_out[1] if held_out and not re.match(_SPLITS, name) else None)
            step.values[f"{split}_{name}" if split else name] = value / (float(pair["total"] or 1) or 1)
            counts = is_measure(name) and (is_fraction or "loss" in name)
            signed, bare = signed + (counts and is_signed), bare + (counts and not is_signed)
        else:
            continue
        rest = rest.replace(pair[0], " ", 1)
    if held_out:
        step.values.pop("step_in_epoch", None)
        step.totals.pop("step_in_epoch", None)
    prose = len(_PROSE.findall(rest.replace("end of", "")))
    measured = [value for name, value in step.values.items() if name not in _COUNTERS.values()]
    is_counted = "step" in step.values or "epoch" in step.values
    is_only_pairs = "=" in text and not re.search(r"\w", rest)
    is_plain = (is_counted or is_only_pairs) and not prose and any(value % 1 for value in measured)
    has_measures = (signed and prose < 2) or (bare and prose < 1 + is_counted)
    return step, bool(has_measures or is_plain or (is_counted and is_only_pairs and measured))


def _counters_in(text: str) -> Step:
    found, batches = _BRACKETS.search(text), _BATCHES.search(text)
    values, totals = {}, {}
    if found:
        values = {"epoch": found["epoch"] or found["e"], "step_in_epoch": found["step"] or found["s"]}
        totals = {"epoch": found["epochs"], "step_in_epoch": found["steps"]}
    elif batches:
        values, totals = {"step_in_epoch": batches[1]}, {"step_in_epoch": batches[2]}
    return Step(
        *({name: float(each[:18]) for name, each in kind.items() if each} for kind in (values, totals))
    )
