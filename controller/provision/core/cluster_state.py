"""What the laptop remembers of each cluster: a convenience only, since the cluster holds the truth."""

import time
from collections.abc import Callable
from pathlib import Path

from provision.core import records
from provision.core.fingerprint import fingerprint
from provision.core.home import state_folder
from provision.core.records import Record

MAX_JOBS = 200


def _path(reference: str) -> Path:
    return state_folder() / "clusters" / f"{fingerprint(reference)}.json"


def remember(reference: str, **news: object) -> None:
    _change(reference, lambda _: news)


def _change(reference: str, news_for: Callable[[Record], Record]) -> None:
    from filelock import FileLock  # Tab only reads

    records.make_private_folder((path := _path(reference)).parent)
    with FileLock(path.with_suffix(".lock")):
        record = records.load(path)
        record["jobs_before_watchlist"] = jobs_before_watchlist(record)
        records.save(path, record | news_for(record) | {"reference": reference, "used_at": time.time()})


def jobs_before_watchlist(record: Record) -> list[str] | None:
    """Those that a release with no watch list submitted; None if it never used this cluster."""
    return record.get("jobs_before_watchlist", record.get("jobs", [])) if record else None


def remember_job(reference: str, job: str, mail: str | None, checkout: str | None) -> None:
    def news_for(known: Record) -> Record:
        now = time.time()
        news = {"jobs": [*known.get("jobs", []), job][-MAX_JOBS:], "submitted_at": now}
        news |= {"submitted_from": known.get("submitted_from", {}) | ({checkout: now} if checkout else {})}
        return news | ({"mail": mail} if mail else {})

    _change(reference, news_for)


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


def remembered_ssh_config(reference: str) -> Path | None:
    path = records.load(_path(reference)).get("ssh_config")
    return Path(path) if path and Path(path).is_file() else None
