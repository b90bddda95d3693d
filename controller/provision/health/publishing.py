"""Health and what is free, as metrics. They go into the spool cache, and the relay sends them like any others."""

import json
import time
from collections import Counter

from filelock import FileLock

from provision.core.records import FORMAT, Record
from provision.health.check import LEVELS, Check
from provision.jobs.job import JobInfo
from provision.metrics.cache import HEALTH_STREAM, SpoolCache
from provision_agent.readings import Readings


def publish(cache: SpoolCache, checks: list[Check], jobs: list[JobInfo], capacity: list[Record]) -> None:
    readings = Readings()
    for check in checks:
        readings.add("health_status", LEVELS[check.status], (("check", check.name), *check.subject.items()))
    states = Counter(task.state for job in jobs for task in job.tasks or [job] if not task.is_over)
    for state, count in ({"RUNNING": 0, "PENDING": 0} | states).items():
        readings.add("cluster_jobs", count, (("state", state),))
    for row in capacity:
        labels = tuple((name, row[name]) for name in ("partition", "type", "node") if row.get(name))
        readings.add("cluster_gpus", row["total"], labels)
        readings.add("cluster_free_gpus", row["free"], labels)
    cache.prepare()
    (folder := cache.stream(HEALTH_STREAM).folder).mkdir(exist_ok=True)
    path = folder / f"system-{time.strftime('%Y%m%d', time.gmtime())}.jsonl"
    with FileLock(folder / "lock"), path.open("a") as file:
        now_ms = int(time.time() * 1000)
        record = {"format": FORMAT, "time_ms": now_ms, "node": "", "tables": readings.tables()}
        file.write(json.dumps(record, separators=(",", ":")) + "\n")
