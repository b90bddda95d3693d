"""What the laptop remembers of each cluster: a convenience only, since the cluster holds the truth."""

import time
from pathlib import Path

from provision import records
from provision.fingerprint import fingerprint
from provision.laptop.home import state_folder
from provision.records import Record

MAX_JOBS = 200


def _path(reference: str) -> Path:
    return state_folder() / "clusters" / f"{fingerprint(reference)}.json"


def remember(reference: str, **news: object) -> None:
    path = _path(reference)
    record = records.load(path)
    record["jobs_before_watchlist"] = jobs_before_watchlist(record)
    records.save(path, record | news | {"reference": reference, "used_at": time.time()})


def jobs_before_watchlist(record: Record) -> list[str] | None:
    """Those that a release with no watch list submitted; None if it never used this cluster."""
    return record.get("jobs_before_watchlist", record.get("jobs", [])) if record else None


def remember_job(reference: str, job: str, mail: str | None) -> None:
    jobs = [*records.load(_path(reference)).get("jobs", []), job][-MAX_JOBS:]
    remember(reference, jobs=jobs, submitted_at=time.time(), **({"mail": mail} if mail else {}))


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


def remembered_ssh_config(reference: str) -> Path | None:
    path = records.load(_path(reference)).get("ssh_config")
    return Path(path) if path and Path(path).is_file() else None
