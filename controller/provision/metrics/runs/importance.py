"""What a value's name says of how much it matters, and of which way is better. Pure."""

import re
from functools import lru_cache

from provision_agent.training.printed.names import is_measure
from provision_agent.training.reader import COUNTERS

_LOWER = re.compile(
    r"\w*loss(es|[dg])?|ppl|perplexity|bp[cb]|nll|r?mse|ma[ep]e?(?<!map)|err(or)?|[wc]er|lpips|fid|cost|regret"
)
_HIGHER = re.compile(
    r"acc(uracy)?|prec(ision)?|recall|f1|auc|auroc|mcc|rew(ards?)?|returns?|elbo|bleu|rouge(l|lsum)?|cider|m?iou"
    r"|m?ap|dice|psnr|ssim|mrr|ndcg|top|score|r2|success|exact|pearson|spearmanr?|correlation"
)
_SETTING = {"weight", "scale", "coef", "factor", "alpha", "margin", "threshold", "lambda", "std", "var"}
_HELD_OUT = {"val", "valid", "validation", "eval", "dev", "test"}
_RATE = re.compile(r"per_sec|/s(ec)?$|throughput|(?<![a-z])(fps|mfu|speed)(?![a-z])")
_DURATION = re.compile(r"(?<![a-z])((run)?time|seconds|secs?|ms|elapsed|duration|latency)(?![a-z])")
_ROUTINE = re.compile(r"(?<![a-z])(lr|learning_rate|grad_norm|flos|flops|mem|memory)(?![a-z])")


@lru_cache(maxsize=4096)
def higher_is_better(name: str) -> bool | None:
    """None where the name does not say."""
    if _RATE.search(name.lower()):
        return True
    if _DURATION.search(name.lower()):
        return False
    words = _words(name)
    if _SETTING.intersection(words[-1:]):
        return None
    # Lower goes first, for top1_error and reward_loss.
    for pattern, direction in ((_LOWER, False), (_HIGHER, True)):
        if any(pattern.fullmatch(word) or pattern.fullmatch(word.rstrip("0123456789")) for word in words):
            return direction
    return None


@lru_cache(maxsize=4096)
def importance(name: str) -> int:
    """From 0: held-out losses and scores, the others, what is unknown, routine values, counters, timings."""
    if _RATE.search(name.lower()) or _DURATION.search(name.lower()):
        return 5
    if name in COUNTERS:
        return 4
    if higher_is_better(name) is not None or is_measure(name):
        return 0 if _HELD_OUT.intersection(_words(name)) else 1
    return 3 if _ROUTINE.search(name.lower()) else 2


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).lower())
