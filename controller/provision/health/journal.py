"""What was last found on a cluster, and its history. A change is written down together with its message."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from provision.config.configuration import Group
from provision.core import records
from provision.core.fingerprint import fingerprint
from provision.core.formatting import span
from provision.core.frozen import frozen
from provision.core.home import state_folder
from provision.core.jobs import JobState
from provision.core.records import Record
from provision.health.check import Check
from provision.jobs.job import JobInfo

MAX_HISTORY = 2000
_GONE = {"status": "unknown", "detail": "it is no longer seen"}
JUST_SUBMITTED_S = 600
# These can cross their line every minute, so a warning waits this long after the last message.
_NEAR_A_THRESHOLD, QUIET_S = ("gpu_temperature", "gpu_slowdown", "gpu_pcie", "job_memory", "job_time"), 1800


@frozen
class Journal:
    cluster: str

    @classmethod
    def every(cls) -> list["Journal"]:
        found = map(records.load, sorted((state_folder() / "health").glob("*.json")))
        return [cls(each["cluster"]) for each in found if each]

    @property
    def path(self) -> Path:
        return state_folder() / "health" / f"{fingerprint(self.cluster)}.json"

    def read(self) -> Record:
        empty: Record = {"cluster": self.cluster, "since": time.time(), "checks": {}, "ran": {}}
        return empty | {"history": [], "outbox": [], "jobs_told": []} | records.load(self.path)

    @contextmanager
    def changing(self) -> Iterator[Record]:
        with records.lock_beside(self.path):
            state = self.read()
            before = self.path.exists() and records.encode(state)
            yield state
            if records.encode(state) != before:
                records.save(self.path, state | {"history": state["history"][-MAX_HISTORY:]})

    def latest(self) -> list[Check]:
        return [Check(**each["check"]) for each in self.read()["checks"].values()]

    def note_checks(self, group: Group, checks: list[Check]) -> None:
        """What could not be checked is not forgotten, so that its recovery is still told, and its fault not again."""
        with self.changing() as state:
            known, state["ran"][group] = state["checks"], time.time()
            is_complete = not any(
                each.status == "unknown" or (each.name in ("reachable", "scheduler") and each.status != "ok")
                for each in checks
            )
            silent = {each.job for each in checks if each.name == "job_agent" and each.status != "ok"}
            for key in known.keys() - {check.key for check in checks}:
                was = known[key]["check"]
                is_gone = was["name"] == group or (is_complete and was["job"] not in silent)
                if known[key]["group"] == group and is_gone and known.pop(key)["told"] != "ok":
                    state["history"].append(was | {"time": time.time(), "was": was["status"], **_GONE})
            for check in checks:
                self._note(state, group, check)

    def note_jobs(self, jobs: list[JobInfo]) -> None:
        with self.changing() as state:
            ended, told = [job for job in jobs if job.is_over], set(state["jobs_told"])
            for job in ended:
                is_by_user = job.state == JobState.CANCELLED and "stopped" not in job.notes
                is_news = job.id not in told and job.changed_at > state["since"] - JUST_SUBMITTED_S
                if is_news and not (job.role or job.record["request"]["smoke_s"] or is_by_user):
                    state["outbox"].append(self._of_job(job))
            state["jobs_told"] = sorted(told - {job.id for job in jobs} | {job.id for job in ended})

    def announce(self, title: str, body: str) -> None:
        with self.changing() as state:
            state["outbox"].append(self._message("info", title, body))

    def _note(self, state: Record, group: Group, check: Check) -> None:
        earlier = state["checks"].get(check.key, {"check": {"status": "ok"}, "told": "ok"})
        if check.status != (was := earlier["check"]["status"]):
            state["history"].append({"time": time.time(), "was": was, **check.as_json()})
        told, told_at = earlier["told"], earlier.get("told_at", 0)
        may_flap = check.name in _NEAR_A_THRESHOLD and check.status == "warn"
        if check.status not in ("unknown", told) and not (may_flap and time.time() - told_at < QUIET_S):
            state["outbox"].append(self._of_check(check))
            told, told_at = check.status, time.time()
        state["checks"][check.key] = {
            "check": asdict(check),
            "group": group,
            "told": told,
            "told_at": told_at,
        }

    def _of_check(self, check: Check) -> Record:
        if check.status == "ok":
            return self._message("success", f"{check.key} has recovered", check.detail)
        kind = "failure" if check.status == "critical" else "warning"
        return self._message(kind, f"{check.key} is {check.status}", f"{check.detail}. {check.advice}.")

    def _of_job(self, job: JobInfo) -> Record:
        took = "" if job.elapsed_s is None else f" after {span(job.elapsed_s)}"
        if job.succeeded:
            body = f"`provision pull {job.id}` fetches its results."
            return self._message("success", f"{job.id} finished{took}", body)
        status = f", with exit status {job.status.exit_code}" * bool(job.status.exit_code)
        verb, why = "failed", f"It is {job.state}{status}"
        if rule := job.notes.get("stopped"):
            verb, why = "was stopped", f"By your rule: {rule}"
        body = f"{why}. `provision explain {job.id}` says more."
        return self._message("failure", f"{job.id} {verb}{took}", body)

    def _message(self, kind: str, title: str, body: str) -> Record:
        content = {"kind": kind, "title": f"{self.cluster}: {title}", "body": body}
        return {"id": time.time_ns(), "time": time.time(), **content, "sent_to": []}
