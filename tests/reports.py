"""Reports of made-up runs."""

import time
from dataclasses import asdict, replace

from provision.core.jobs import JobState, JobStatus, Resources
from provision.core.layout import Layout
from provision.jobs.job import JobInfo
from provision.metrics.cache import MetricStream
from provision.metrics.reports.report import Report
from provision.submit.request import Request
from tests.spools import write_run


def job_of(name, seconds=100, state="COMPLETED", gpus=1):
    asked, now = Resources(time_s=4 * 3600, memory_mib=65536), int(time.time())
    request = Request(["python", "train.py"], resources=asked).as_record()
    record = {
        "name": name.partition("-")[0],
        "command": "python train.py",
        "gpus": gpus,
        "kind": "user",
        "scheduler": "direct",
        "options": {},
        "created": now - seconds,
    }
    record |= {
        "resources": asdict(asked),
        "request": request,
        "node": None,
        "env": None,
        "script_folder": None,
        "array": None,
    }
    notes = {"began": str(now - seconds), "ended": str(now), "node": "gpu1", "log": "/log"}
    return JobInfo(name, Layout("/root"), None, record, JobStatus(JobState(state)), notes, 0, None, None)


def report_of(folder, name, seconds, gpus, state="COMPLETED", **run):
    unit = MetricStream(folder / f"{name}@0")
    write_run(unit.folder, seconds, gpus, **run)
    return Report.of("lab", job_of(name, seconds, state, len(gpus)), [unit])


def task_report(folder, number, point, seconds=100, gpus=(0.9,), state="COMPLETED", **run):
    """Of a task of the sweep `sweep-1a2b3c`."""
    job = replace(job_of(f"sweep-1a2b3c_{number}", seconds, state, len(gpus)), task=number, point=point)
    job.record["request"]["sweep"] = [f"{name}={value},0" for name, value in point.items()]
    unit = MetricStream(folder / f"{job.id}@0")
    write_run(unit.folder, seconds, gpus, **run)
    return Report.of("lab", job, [unit])
