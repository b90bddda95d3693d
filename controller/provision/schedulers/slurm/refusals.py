"""What sbatch says when it takes no job. Pure."""

import re

from provision.core.errors import ProvisionError, TemporaryError, UsageError

_UNKNOWN_OPTION = re.compile(
    r"(unrecognized|invalid) option.*|option '.*' (is ambiguous|requires an argument)"
)
_PASSING = re.compile("Unable to contact|MaxSubmit|timed out")
_PREFIX = re.compile(r"^(sbatch: )?(error: )?(Batch job submission failed: |allocation failure: )?")


def sites_words(said: str) -> str:
    """All of them, on one line: a site's own reason comes before Slurm's last line."""
    lines = [text for line in said.splitlines() if (text := _PREFIX.sub("", line.strip()).strip())]
    lines = [line for line in lines if line != "Unspecified error" and re.search(r"\w", line)] or lines
    return " | ".join(lines) or "it gave no reason"


def is_about_the_request(said: str) -> bool:
    return not (_UNKNOWN_OPTION.search(said) or _PASSING.search(said))


def refusal_error(said: str, accounts: list[str]) -> ProvisionError:
    if unknown := _UNKNOWN_OPTION.search(said):
        hint = "check its spelling; the program's own options go after --"
        return UsageError(f"sbatch: {unknown[0]}", hint)
    if _PASSING.search(said):
        cause = f"Slurm takes no job just now: {sites_words(said)}"
        return TemporaryError(cause, "run this again later", "scheduler")
    hint = "check its size, and slurm.partition, account, qos and options; `provision init` lists yours"
    if accounts[1:]:
        hint = f"if it needs an account, choose one with --account or slurm.account: yours are {', '.join(accounts)}"
    return UsageError(f"Slurm refused the job: {sites_words(said)}", hint, "scheduler")
