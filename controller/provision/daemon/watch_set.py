"""The daemon's watches, kept in step with the watch list."""

import threading
from pathlib import Path

from provision.core import records
from provision.core.records import Record
from provision.daemon.logins import Logins
from provision.daemon.relay import Relay
from provision.daemon.watches import Watch
from provision.metrics import watchlist


class WatchSet:
    def __init__(self, logins: Logins, relay: Relay) -> None:
        self._logins, self._relay, self._syncing = logins, relay, threading.Lock()
        self._read: dict[Path, tuple[object, Record]] = {}
        self._by_name: dict[str, Watch] = {}

    def sync(self) -> list[Watch]:
        with self._syncing:
            active = [*filter(watchlist.is_active, map(self._record, watchlist.files()))]
            self._by_name = {record["name"]: self._watch_for(record) for record in active}
            return [*self._by_name.values()]

    def _record(self, path: Path) -> Record:
        status = path.stat()
        stamp = status.st_ino, status.st_mtime_ns, status.st_size
        if path not in self._read or self._read[path][0] != stamp:
            record = records.load(path)
            if record.get("prompted"):  # before any login is tried for it
                with watchlist.changing(record["name"]) as record:
                    self._logins.note_prompted(record["prompted"])
                    record["prompted"] = []
            self._read[path] = stamp, record
        return self._read[path][1]

    def _watch_for(self, record: Record) -> Watch:
        watch = self._by_name.get(record["name"])
        if not watch:
            watch = Watch(record, self._logins)
            watch.login("")
            # With no work, a command has just made the relay's pass itself.
            (self._relay.hurry if record["has_work"] else self._relay.postpone)(record["reference"])
        elif record["active_at"] != watch.record["active_at"] or record["news_at"] != watch.record["news_at"]:
            has_news, watch.record = record["news_at"] != watch.record["news_at"], record
            if has_news:
                self._relay.hurry(record["reference"])
            elif not watch.is_busy and not record["has_work"]:
                self._relay.postpone(record["reference"])
        watch.record = record
        return watch


def end_idle_watches() -> None:
    """After `daemon stop`, a cluster is watched only for as long as it has work."""
    for record in filter(None, map(records.load, watchlist.files())):
        with watchlist.changing(record["name"]) as current:
            current["is_kept"] = False
