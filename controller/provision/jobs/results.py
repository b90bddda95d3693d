"""The last value of each number that a job's tasks recorded or printed."""

import json
import math
import re
from contextlib import suppress

from provision.jobs.ledger import UserJob
from provision.jobs.spec import STATE_FUNCTIONS
from provision.jobs.tracker import Tracker
from provision.remote.script import script

MAX_NAMES = 8
Results = dict[str, float | str]
_PRINTED = re.compile(
    r"""(?<![\w/.-])([A-Za-z][\w/@-]{0,40})["']?\s?[:=]\s*([-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?|\.\d+|nan|inf))(?![\w:/-]|\.\d)"""
)


def read_results(tracker: Tracker, job: UserJob) -> dict[str, Results]:
    """By the id of each task that has begun."""
    units = [unit for unit in job.tasks or [job] if unit.began]
    if not units:
        return {}
    body = script(
        __file__, "results.sh", TASKS=[part for unit in units for part in (unit.folder, unit.log())]
    )
    output = tracker.remote_at(job.home).run(f"{STATE_FUNCTIONS}\n{body}", 300)
    recorded, printed = output.each("recorded"), output.each("printed")
    return {unit.id: last_recorded(recorded[unit.id]) or last_printed(printed[unit.id]) for unit in units}


def last_recorded(spool: str) -> Results:
    found: Results = {}
    for line in spool.splitlines():
        with suppress(ValueError, KeyError, TypeError):  # the first line may be a part of one
            found |= {
                labels["name"]: value for _, labels, value in json.loads(line)["samples"] if "name" in labels
            }
    return found


def last_printed(log: str) -> Results:
    numbers = {name: float(text) for name, text in _PRINTED.findall(log.partition("Traceback (most")[0])}
    return {
        name: value if math.isfinite(value) else str(value) for name, value in [*numbers.items()][-MAX_NAMES:]
    }
