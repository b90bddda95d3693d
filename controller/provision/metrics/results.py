"""The last value of each number that a job's tasks recorded or printed."""

import re
from collections.abc import Sequence
from operator import itemgetter

from provision.jobs.job import JobInfo
from provision.jobs.tracker import Tracker
from provision.metrics import spool
from provision.metrics.curves import quantities
from provision.metrics.history import as_training
from provision.metrics.notices import log_unreadable
from provision.metrics.runs.importance import importance
from provision.schedulers.attempts import ATTEMPT_FUNCTIONS
from provision.ssh.script import script
from provision_agent.spool import plain
from provision_agent.training.printed.names import is_bookkeeping
from provision_agent.training.reader import COUNTERS, SOURCES

MAX_NAMES = 8
Results = dict[str, float | str]
_PRINTED = re.compile(
    r"""(?<![\w/.-])([A-Za-z][\w/@-]{0,40})["']?\s?[:=]\s*([-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?|\.\d+|nan|inf))"""
    r"""(?![\w:/-]|\.\d| ?[KMGT]i?B\b)"""
)


def read_results(tracker: Tracker, job: JobInfo) -> dict[str, Results]:
    """By the id of each task that has begun."""
    return read_results_of(tracker, job.tasks or [job])


def read_results_of(tracker: Tracker, jobs: Sequence[JobInfo]) -> dict[str, Results]:
    """Of jobs and tasks that share a home."""
    tasks = [task for task in jobs if task.began]
    if not tasks:
        return {}
    places = [part for task in tasks for part in (task.folder, task.log())]
    body = script(__file__, "unread.sh", "results.sh", TASKS=places)
    while True:
        output = tracker.remote_at(tasks[0].home).run(f"{ATTEMPT_FUNCTIONS}\n{body}", 300)
        states = {task: state.strip() for task, state in output.each("state").items()}
        if not (unread := [*states.values()].count("unread")):
            break
        tracker.ui.tell("activity", f"reading the ends of logs: {unread} to go")
    for task in (task for task, state in states.items() if state == "unreadable"):
        tracker.ui.tell("warning", log_unreadable(task))
    recorded, printed = output.each("recorded"), output.each("printed")
    return {task.id: last_recorded(recorded[task.id]) or last_printed(printed[task.id]) for task in tasks}


def last_recorded(lines: str) -> Results:
    """Each quantity once, from its best source. Where there are too many, losses and scores come first."""
    records = sorted(spool.records_in(lines.encode()), key=itemgetter("time_ms"))
    found = quantities(as_training(records, 0))
    ends = {name: quantity[-1] for name, quantity in found.items()}
    names = [
        name for name, quantity in found.items() if quantity[0].source != "printed" or name not in COUNTERS
    ]

    def priority(name: str) -> tuple[int, int, int]:
        return importance(name), SOURCES.index(found[name][0].source), -ends[name].rows[-1]

    shown = sorted(names, key=priority)[:MAX_NAMES]
    return {name: plain(ends[name].curve.values[-1]) for name in names if name in shown}


def last_printed(log: str) -> Results:
    """Less choosy than the agent: a task that does no training may still end with `score: 3`."""
    printed = _PRINTED.findall(log.partition("Traceback (most")[0])
    numbers = {name: plain(float(text)) for name, text in printed if not is_bookkeeping(name)}
    return dict([*numbers.items()][-MAX_NAMES:])
