"""Other ways to write a name and a number, turned into the usual one. Pure."""

from __future__ import annotations

import re
from typing import Callable

from provision_agent.training.printed.names import SPLITS

_DECIMAL = r"-?\d+\.\d+(?:e[-+]?\d+)?%?"
_BOTH = rf" ?[:=]? ?(?P<a>{_DECIMAL}) ?/ ?(?P<b>{_DECIMAL})"
_EACH = r"train \g<name>: \g<a>, \g<split> \g<name>: \g<b>"


def _coco_name(found: re.Match[str]) -> str:
    kind, overlap, area, most = found.groups()
    if area != "all":
        return f"{kind}_{area} ="
    return f"ar{most} =" if kind == "ar" else f"ap{overlap if len(overlap) == 2 else ''} ="


# Each with a piece of text that it cannot do without.
_SPELLINGS: list[tuple[str, str, str | Callable[[re.Match[str]], str]]] = [
    (" of ", r"\b(epoch|step) (\d+) of (\d+)", r"\1 \2/\3"),
    ("[", r"\b(epoch|iter|iteration|step|batch)\[(?=\d)", r"\1 ["),
    ("ep", r"\bep(?=:? \d)", "epoch"),
    ("number of ", r"\bnumber of ", "num "),
    (" value:", r"(loss|ppl) value:", r"\1:"),  # Megatron
    ("'s ", r"\b(training|valid_\d+)'s ", r"\1_"),  # LightGBM
    (" in s", r" in s(?=[:=])", "_s"),  # NeMo
    ("top", r"\btop[ -]([15]) (?=[a-z])", r"top\1 "),
    (" on ", rf"\b(accuracy|loss) (?:of [a-z ]{{1,20}})?on (?:the )?(?:\d+ )?({SPLITS})(?: [a-z]+)?:", r"\2 \1:"),
    ("train/", rf"\btrain/(?P<split>{SPLITS}) (?P<name>\w+){_BOTH}", _EACH),
    ("train/", rf"\b(?P<name>\w+) \(?train/(?P<split>{SPLITS})\)?{_BOTH}", _EACH),
    ("(train)", rf"\b(?P<name>\w+):? (?P<a>{_DECIMAL}) \(train\),? (?P<b>{_DECIMAL}) \((?P<split>{SPLITS})\)", _EACH),
    ("%)]", r"\btrain: (\d+) (\[ *\d+/\d+) \( *\d+%\)\]", r"[\1]\2]"),  # timm
    ("(ema):", r"\(ema\):", "(ema) |"),  # timm's second evaluation
    ("* ", r"^ *\* +(?=(?:acc|prec)@)", "test: "),  # the ImageNet example's summary
    ("]\t", r"^\[(\d+)\]\t", r"step \1 | "),  # XGBoost
    ("] [", r"^[iw]\d{4} [\d:.]+ +\d+ \] \[(\d+)\] ", r"step \1 | "),  # CLU, through absl
    ("epoch:", r"\b(\d+)epoch:(train|valid):\d+-(\d+)batch:", r"epoch \1 | batch \3 | \2: "),  # ESPnet
    ("maxdets", r"average \w+ +\((a[pr])\) @\[ iou=0\.([\d:.]+) *\| area= *(\w+) *\| maxdets= *(\d+) \] =", _coco_name),
    ("\u2501", r"[\u2501\u2578\u257a]{3} +(\d+/\d+) \d+:", r"batch \1 "),  # Lightning's rich bar
]  # fmt: skip
_COMPILED = [(piece, re.compile(pattern), replacement) for piece, pattern, replacement in _SPELLINGS]


def respelled(text: str) -> str:
    for piece, pattern, replacement in _COMPILED:
        text = pattern.sub(replacement, text) if piece in text else text
    return text
