"""What a number's name says about it. Pure."""

from __future__ import annotations

import re
from functools import lru_cache

MEASURES = (
    "loss", "losses", "lossd", "lossg", "acc", "accuracy", "prec", "ppl", "perplexity", "bpc", "bpb", "nll",
    "elbo", "f1", "auc", "auroc", "mcc", "precision", "recall", "rew", "reward", "rewards", "return", "mse",
    "rmse", "mae", "mape", "err", "error", "bleu", "rouge", "rougel", "rougelsum", "cider", "wer", "cer", "iou",
    "miou", "map", "ap", "dice", "psnr", "ssim", "lpips", "fid", "mrr", "ndcg", "top1", "top5",
)  # fmt: skip
SPLITS = "train|training|val|valid|validation|test|eval|dev"
# Where a line has several, one that counts from the start of training is the step.
GLOBAL_STEPS = ("global_step", "num_updates", "total_timesteps", "training_iteration")
COUNTER_OF = {
    "epoch": "epoch",
    "batch": "step_in_epoch",
    **dict.fromkeys(("step", "iter", "iteration", "it", "update", *GLOBAL_STEPS), "step"),
}
HELD_OUT = re.compile(
    r"(?<![\w/-])(test|val|eval|dev(?= ?:| loss| acc| set))"
    r"(?:id|idation|idating|ing|uation|uating)?(?![\w/=-])"
)

_MEASURE = re.compile(rf"(?:^|[_/.-])(?:\w*loss|{'|'.join(MEASURES)})\d*(?:$|[_/.@-])")
_SPLIT = re.compile(rf"(?:^|[_/-])({SPLITS})(?:$|[_/-])")
_SETTING = re.compile(r"(?:weight|scale|coef|factor|ratio|alpha|margin|threshold|type|window|lambda)$")
_ABOUT_THE_RUN = re.compile(
    r"(?:^|[_/.-])(?:p?pid|tid|id|jobid|port|eta|date|timestamp|quota|inodes|uptime|version)$"
    r"|^(?:(?:local|global|node)_)?rank$|^(?:eta|quota)_|^v_num$"
)


def split_named(text: str) -> str:
    """`val` for `validation`. Training's values keep their names, so it has none."""
    found = HELD_OUT.search(text)
    return found[1] if found else ""


def with_split(split: str, name: str) -> str:
    return name if not split or _SPLIT.search(name.lower()) else f"{split}_{name}"


@lru_cache(maxsize=4096)
def is_measure(name: str) -> bool:
    return bool(_MEASURE.search(name.lower())) and not _SETTING.search(name)


@lru_cache(maxsize=4096)
def is_bookkeeping(name: str) -> bool:
    """It tells where or when the program runs, and nothing of how it does."""
    return bool(_ABOUT_THE_RUN.search(name.lower()))
