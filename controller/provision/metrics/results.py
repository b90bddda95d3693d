"""The last value of each number that a job's tasks recorded or printed."""

import re
from contextlib import suppress

from provision.jobs.job import JobInfo
from provision.jobs.tracker import Tracker
from provision.metrics import spool
from provision.metrics.history import COUNTERS
from provision.schedulers.base import ATTEMPT_FUNCTIONS
from provision.ssh.script import script
from provision_agent.spool import plain
from provision_agent.training.reader import SOURCES

MAX_NAMES = 8
Results = dict[str, float | str]
_PRINTED = re.compile(
    r"""(?<![\w/.-])([A-Za-z][\w/@-]{0,40})["']?\s?[:=]\s*([-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?|\.\d+|nan|inf))(?![\w:/-]|\.\d)"""
)


def read_results(tracker: Tracker, job: JobInfo) -> dict[str, Results]:
    """By the id of each task that has begun."""
    tasks = [task for task in job.tasks or [job] if task.began]
    if not tasks:
        return {}
    places = [part for task in tasks for part in (task.folder, task.log())]
    body = script(__file__, "results.sh", TASKS=places)
    output = tracker.remote_at(job.home).run(f"{ATTEMPT_FUNCTIONS}\n{body}", 300)
    recorded, printed = output.each("recorded"), output.each("printed")
    return {task.id: last_recorded(recorded[task.id]) or last_printed(printed[task.id]) for task in tasks}


def last_recorded(lines: str) -> Results:
    """From the most deliberate source that there is."""
    found: dict[str, Results] = {source: {} for source in SOURCES}
    for record in spool.records_in(lines.encode()):
        with suppress(*spool.MALFORMED):
            if not record.get("rank"):
                values = {name: plain(float(value)) for name, value in record["values"].items()}
                found[record["source"]] |= values
    found["printed"] = {name: value for name, value in found["printed"].items() if name not in COUNTERS}
    return dict([*next(filter(None, found.values()), {}).items()][-MAX_NAMES:])


def last_printed(log: str) -> Results:
    """Less choosy than the agent: a task that does no training may still end with `score: 3`."""
    printed = _PRINTED.findall(log.partition("Traceback (most")[0])
    numbers = {name: plain(float(text)) for name, text in printed}
    return dict([*numbers.items()][-MAX_NAMES:])
