"""Which of a run's parameters may be secrets, and so are neither stored nor shown. Pure."""

from __future__ import annotations

import re
import zlib
from functools import lru_cache
from itertools import islice
from typing import Mapping

MAX_PARAMETERS, MAX_LENGTH = 500, 200
SHORTEST_SECRET = 6
_ALWAYS = re.compile(
    r"passw(?:or)?d|passphrase|secret|credential|webhook|authorization|cookie|bearer"
    r"|(?:api|access|auth|private|license|account|wandb|openai|comet)_?key|(?:api|access|auth|hf|hub)_?token(?!i)"
    r"|(?:^|_)(?:pass|pwd|pw|auth|dsn|pat|jwt)$"
)
_TOKEN = re.compile(r"(?<!pad_)(?<![be]os_)(?<!unk_)(?<!cls_)(?<!sep_)(?<!mask_)tokens?$")
_KEY = re.compile(r"(?:^|_)keys?$")
_FIELD_NAME = re.compile(r"[a-z_/.]{1,24}")  # as in label_key=text
_SWITCH = re.compile(r"(?i)true|false|none|null")
_NUMBER = re.compile(r"[-+]?[\d.]{1,12}(?:e[-+]?\d+)?")
_IN_A_VALUE = re.compile(
    r"(?<![A-Za-z0-9])(?:hf_[A-Za-z0-9]{20}|sk-[\w-]{20}|gh[pousr]_\w{20}|github_pat_|glpat-|xox[abprs]-|wandb_v1_"
    r"|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{30}|eyJ[\w-]{10,200}\.eyJ)|PRIVATE KEY|://[^/@\s]+@|hooks\.slack\.com|/webhooks/"
    r"""|(?i:(?:token|secret|passw(?:or)?d|api[_-]?key|signature|[?&]sig|[?&]key)["']?\s*[=:]|bearer\s)"""
)


def is_secret(name: str, value: str) -> bool:
    if _SWITCH.fullmatch(value):
        return False
    words = _as_words(name)
    if _ALWAYS.search(words) or _IN_A_VALUE.search(value):
        return True
    if _NUMBER.fullmatch(value):  # max_tokens
        return False
    return bool(_TOKEN.search(words) or (_KEY.search(words) and not _FIELD_NAME.fullmatch(value)))


def storable(parameters: Mapping[str, str], variables: Mapping[str, str]) -> dict[str, str]:
    """Within bounds, and without secrets. Any of the job's variables may be one, whatever its name."""
    if not parameters:
        return {}
    doubtful = {
        name: value
        for name, value in variables.items()
        if len(value) >= SHORTEST_SECRET and value[0] != "/" and not _NUMBER.fullmatch(value)
    }
    whole = {value for name, value in doubtful.items() if not name.startswith("SWEEP_")}
    in_part = [value for name, value in doubtful.items() if is_secret(name, value)]
    return {
        name[:MAX_LENGTH]: _shortened(value)
        for name, value in islice(parameters.items(), MAX_PARAMETERS)
        if not (is_secret(name, value) or value in whole or any(each in value for each in in_part))
    }


def _shortened(value: str) -> str:
    """Two that differ still do."""
    if len(value) <= MAX_LENGTH:
        return value
    return f"{value[: MAX_LENGTH - 11]}...{zlib.crc32(value.encode(errors='replace')):08x}"


@lru_cache(maxsize=4096)
def _as_words(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", name).lower()
