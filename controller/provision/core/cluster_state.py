"""What the laptop remembers of each cluster: a convenience only, since the cluster holds the truth."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from provision.core import records
from provision.core.fingerprint import fingerprint
from provision.core.home import state_folder
from provision.core.records import Record

MAX_JOBS = 200


def _path(reference: str) -> Path:
    return state_folder() / "clusters" / f"{fingerprint(reference)}.json"


def remember(reference: str, **news: object) -> None:
    latest = next(iter(known_clusters()), {})
    if (
        not (news | {"reference": reference}).items() <= latest.items()
        or "jobs_before_watchlist" not in latest
    ):
        with _changing(reference) as record:
            record.update(news)


@contextmanager
def _changing(reference: str, is_use: bool = True) -> Iterator[Record]:
    with records.lock_beside(path := _path(reference)):
        record = records.load(path)
        record["jobs_before_watchlist"] = jobs_before_watchlist(record)
        yield record
        used_at = time.time() if is_use else record.get("used_at", 0)
        records.save(path, record | {"reference": reference, "used_at": used_at})


def introduce(reference: str, name: str, ssh_config: str | None, route: str | None) -> None:
    """One that a job may move to. It does not become the one last used."""
    with _changing(reference, is_use=False) as record:
        record.update(name=name, ssh_config=ssh_config, route=route)


def jobs_before_watchlist(record: Record) -> list[str] | None:
    """Those that a release with no watch list submitted; None if it never used this cluster."""
    return record.get("jobs_before_watchlist", record.get("jobs", [])) if record else None


def remember_job(
    reference: str,
    job: str,
    mail: str | None,
    checkout: str | None,
    secrets: Sequence[str] = (),
    env_files: Sequence[str] = (),
) -> None:
    with _changing(reference) as record:
        now = time.time()
        record.update(jobs=[*record.get("jobs", []), job][-MAX_JOBS:], submitted_at=now)
        record["submitted_from"] = record.get("submitted_from", {}) | ({checkout: now} if checkout else {})
        flags = record.get("secret_flags", {}) | ({job: [secrets, env_files]} if secrets or env_files else {})
        record["secret_flags"] = {each: flags[each] for each in record["jobs"] if each in flags}
        if mail:
            record["mail"] = mail


def note_moved(job: str, old: str, new: str, checkout: str | None) -> None:
    """If it was the last job on its cluster, `last` goes with it."""
    was = records.load(_path(old))
    if job not in was.get("jobs", []):
        return
    with _changing(new, is_use=False) as record:
        record["jobs"] = [*(each for each in record.get("jobs", []) if each != job), job][-MAX_JOBS:]
        if flags := was.get("secret_flags", {}).get(job):
            record["secret_flags"] = record.get("secret_flags", {}) | {job: flags}
        if was["jobs"][-1] == job:
            when, times = was.get("submitted_at", 0) + 0.001, record.setdefault("submitted_from", {})
            record["submitted_at"] = max(when, record.get("submitted_at", 0))
            times |= {checkout: max(when, times.get(checkout, 0))} if checkout else {}
    with _changing(old, is_use=False) as record:
        record["jobs"] = [each for each in record["jobs"] if each != job]


def secret_flags(reference: str, job: str) -> tuple[list[str], list[str]]:
    """The names that a job was given with --secret, and its --env-file paths."""
    secrets, env_files = records.load(_path(reference)).get("secret_flags", {}).get(job, ([], []))
    return secrets, env_files


def last_submitted_to(checkout: str | None) -> str | None:
    """From that project's folder, if it has submitted anything."""
    times = {each["reference"]: each.get("submitted_from", {}).get(checkout, 0) for each in known_clusters()}
    return max(with_jobs(), key=lambda reference: times[reference], default=None)


def forget_env(reference: str, name: str | None = None) -> None:
    """With a name, only if that is the one remembered."""
    if name is None or records.load(_path(reference)).get("env", name) == name:
        remember(reference, env=None, torch=None, proof=None)


def with_jobs() -> dict[str, list[str]]:
    """The ids of the latest jobs from this laptop, by cluster. The one last submitted to comes first."""
    found = sorted(known_clusters(), key=lambda cluster: -cluster.get("submitted_at", 0))
    return {cluster["reference"]: cluster["jobs"] for cluster in found if cluster.get("jobs")}


def remembered_mail(reference: str) -> str | None:
    return records.load(_path(reference)).get("mail")


def known_clusters() -> list[Record]:
    """The one last used comes first."""
    found = filter(None, map(records.load, (state_folder() / "clusters").glob("*.json")))
    return sorted(found, key=lambda cluster: -cluster["used_at"])


def last_used() -> str | None:
    return next((cluster["reference"] for cluster in known_clusters()), None)


def route_of(reference: str) -> str | None:
    """The key of the route that last led there."""
    return records.load(_path(reference)).get("route")


def remembered_ssh_config(reference: str) -> Path | None:
    path = records.load(_path(reference)).get("ssh_config")
    return Path(path) if path and Path(path).is_file() else None
