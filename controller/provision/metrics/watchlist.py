"""The clusters to watch. Commands write them down with or without a daemon, and whichever runs next takes them up.

A record holds the cluster's settings and `routes` (by node; the host's is ""), and:

    has_work           a job may be unfinished, or a spool unread; only a look at the cluster clears it
    is_kept            it is watched for `keep_s` even with no work; `daemon stop` clears it
    active_at          when a command last asked for it, or work was last seen
    news_at            when a command last gave it work
    since              jobs that end after this are worth a message
    starts_prometheus  a daemon that finds work starts Prometheus for it
    prompted           the logins that took a secret, which the daemon has yet to hear of
    unconfirmed_jobs   it is watched only if one of these turns out to have asked for that
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from provision.core import records
from provision.core.fingerprint import fingerprint
from provision.core.home import state_folder
from provision.core.records import Record
from provision.metrics.servers.prometheus import WINDOW_S

if TYPE_CHECKING:
    from provision.config.settings import Settings
    from provision.ssh.connector import Connector

KEEP_S = 7 * 86400
GIVE_UP_S = WINDOW_S  # on work that could not be looked at: by then Prometheus would not take its samples


def files() -> list[Path]:
    return sorted((state_folder() / "watches").glob("*.json"))


def read(name: str) -> Record:
    return records.load(_path(name))


def is_active(record: Record) -> bool:
    if not record:
        return False
    limit_s = max(GIVE_UP_S * record["has_work"], record["keep_s"] * record["is_kept"])
    return bool(limit_s and time.time() - record["active_at"] < limit_s)


@contextmanager
def changing(name: str) -> Iterator[Record]:
    """The record is empty if there is none."""
    path = _path(name)
    with records.lock_beside(path):
        record = records.load(path)
        before = records.encode(record)
        yield record
        if records.encode(record) != before:
            records.save(path, record)


def new_record(settings: "Settings", since: float) -> Record:
    from provision.core import units

    purge_after = settings.playbook.purge_after
    return {
        "name": settings.name,
        "reference": settings.reference,
        "project": settings.project_name,
        "playbook": settings.playbook.given(),
        "ssh_config": settings.ssh_config and str(settings.ssh_config),
        "routes": {},
        "has_work": False,
        "is_kept": False,
        # Long enough to warn that the last job's results are about to be purged.
        "keep_s": max(KEEP_S, units.seconds(purge_after, "d") if purge_after else 0),
        "active_at": time.time(),
        "news_at": 0,
        "since": since,
        "starts_prometheus": False,
        "prompted": [],
        "unconfirmed_jobs": [],
    }


def add(connector: "Connector", has_news: bool, is_kept: bool, starts_prometheus: bool) -> None:
    """News is work to look at now, such as a job just submitted."""
    with changing(connector.settings.name) as record:
        fresh = new_record(connector.settings, record.get("since", time.time()))
        was = record if is_active(record) else fresh
        routes = {node or "": asdict(route) for node, route in connector.routes.items()}
        record |= fresh | {
            "routes": {node: route for node, route in was["routes"].items() if node} | routes,
            "has_work": has_news or was["has_work"],
            "is_kept": is_kept or was["is_kept"],
            "news_at": time.time() if has_news else was["news_at"],
            "starts_prometheus": starts_prometheus or was["starts_prometheus"],
            "prompted": sorted({*record.get("prompted", []), *connector.logins.prompted}),
        }


def _path(name: str) -> Path:
    return state_folder() / "watches" / f"{fingerprint(name)}.json"
