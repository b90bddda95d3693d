"""How jobs look on the screen."""

import time
from collections import Counter
from typing import TYPE_CHECKING, Any

from provision.cli.options import Shared
from provision.cli.output import exit_status_after, indented, show, show_json, show_text, table
from provision.core.errors import ProvisionError
from provision.core.formatting import clock, some

if TYPE_CHECKING:
    from provision.api.job import Job
    from provision.jobs.diagnosis.diagnose import Diagnosis

PIPED_WIDTH = 100


class Detached(ProvisionError):
    exit_status = 130


def stream(job: "Job", lines: int | None, to_stderr: bool) -> None:
    try:
        for text in job.iter_logs(lines, follow=True):
            show_text(text, to_stderr)
    except KeyboardInterrupt:
        raise Detached(f"interrupted; {job.id} goes on", f"`provision cancel {job.id}` ends it") from None


def described(job: "Job") -> dict[str, Any]:
    from provision.metrics.runs import store

    results, document = job.results(), job.as_json()
    for each in (document, *document["tasks"]):
        each["results"] = results.get(each["job"], {})
    store.note_seen(document)
    return document


def conclude(
    shared: Shared,
    job: "Job",
    known: dict[str, Any],
    error: ProvisionError | None = None,
    to_stderr: bool = False,
) -> int:
    """Says how a job that was waited for has ended, and returns the exit status to match."""
    document = known | described(job)
    if not error:
        found = job.explain()
        document |= {"cause": found.cause, "advice": found.advice}
        if job.state != "COMPLETED":
            error = ProvisionError(f"{found.job} is {job.state}. {found.summary}", found.advice)
        elif found.cause != "none":
            shared.ui.tell("warning", f"{found.summary} {found.advice}")
    show_json(document) if shared.json else show([headline(document), *task_table(document)], to_stderr)
    return exit_status_after(error)


def headline(job: dict[str, Any]) -> str:
    status = f" with exit status {job['exit_code']}" if job["exit_code"] else ""
    took = f" after {clock(job['elapsed_s'])}" if job["elapsed_s"] is not None else ""
    return f"{job['job']} is {job['state']}{status}{took}."


def remark(job: dict[str, Any]) -> str:
    states = Counter(task["state"].lower() for task in job["tasks"])
    parts = [
        ", ".join(f"{count} {state}" for state, count in states.items()),
        job["reason"],
        job["expected_start"] and f"expected to start {moment(job['expected_start'])}",
        job["exit_code"] and f"exit status {job['exit_code']}",
        job["restarts"] and f"attempt {job['restarts'] + 1}",
        job.get("moved_from") and f"moved from {job['moved_from'][-1]}",
    ]
    return "; ".join(filter(None, parts))


def moment(seconds: float) -> str:
    return time.strftime("%b %d %H:%M", time.localtime(seconds))


def elapsed(job: dict[str, Any]) -> str:
    return "" if job["elapsed_s"] is None else clock(job["elapsed_s"])


def job_table(jobs: list[dict[str, Any]]) -> list[str]:
    rows = [("JOB", "CLUSTER", "STATE", "SUBMITTED", "TIME", "NODE", "")]
    for job in jobs:
        times = moment(job["submitted"]), elapsed(job)
        rows.append((job["job"], job["cluster"], job["state"], *times, job["node"], remark(job)))
    return table(rows)


def details(job: dict[str, Any]) -> list[str]:
    results = ", ".join(f"{name} {_number(value)}" for name, value in job["results"].items())
    rows = [
        ("note", remark(job)),
        ("command", job["command"]),
        ("scheduler's id", job["slurm_id"]),
        ("node", job["node"]),
        *_provenance_rows(job),
        ("folder", job["folder"]),
        ("log", job["log"]),
        ("last seen", results),
    ]
    return [headline(job), *indented([row for row in rows if row[1]]), *task_table(job)]


def _provenance_rows(job: dict[str, Any]) -> list[tuple[str, Any]]:
    about = next(
        (task["provenance"] for task in job["tasks"] if task["provenance"]["gpu"]), job["provenance"]
    )
    code = [
        about["commit"],
        about["branch"] and f"on {about['branch']}",
        about["dirty"] and "with uncommitted changes",
    ]
    return [
        ("GPU", about["gpu"] and f"{about['gpu']}, driver {about['driver']}"),
        ("commit", " ".join(filter(None, code))),
        *((f"  {name}", commit) for name, commit in about["submodules"].items()),
        ("not in its patch", some(about["not_in_patch"])),
        ("environment", about["image"] or " ".join(filter(None, [about["env"], about["env_version"]]))),
        ("rerun of", about["rerun_of"]),
    ]


def task_table(job: dict[str, Any]) -> list[str]:
    from provision.metrics.runs.table import RunTable, run_from_results
    from provision.metrics.runs.text import table_lines

    runs = [run_from_results(job["cluster"], task) for task in job["tasks"]]
    return ["", *table_lines(RunTable(runs), terminal_width(), as_tasks=True)] if runs else []


def terminal_width() -> int:
    import shutil

    return shutil.get_terminal_size((PIPED_WIDTH, 0)).columns


def diagnosis_lines(found: "Diagnosis") -> list[str]:
    rows = [("cause", found.cause), ("evidence", found.evidence), ("advice", found.advice)]
    return [found.summary, *indented([row for row in rows if row[1]])]


def _number(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.6g}"
