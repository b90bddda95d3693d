"""The relay's first half: new whole lines, from a cluster's spools to the laptop's cache."""

import base64
import re
import time
import zlib
from collections.abc import Collection

from filelock import FileLock

from provision.core import records
from provision.core.formatting import amount
from provision.core.platform.system import is_file_name
from provision.core.ui import UI
from provision.metrics import spool
from provision.metrics.cache import HEALTH_STREAM, STREAM_NAME, MetricStream, SpoolCache
from provision.metrics.clock import note_skew
from provision.schedulers.attempts import ATTEMPT_FUNCTIONS
from provision.ssh.remote import Remote
from provision.ssh.script import Output, Value, script

PASS_BYTES = 16 << 20
CLOCK_TOLERANCE_MS = 5000
SETTLE_S = 180  # another node's last lines can be this late to show
PRUNE_EVERY_S = 86400
_FILE = re.compile(r"\w[\w.-]{0,200}\.jsonl", re.ASCII)


def fetch(
    cache: SpoolCache,
    remote: Remote,
    jobs: Collection[str] = (),
    ui: UI | None = None,
    standing_agents: bool = False,
    awaits_logs: bool = True,
) -> None:
    """Of these jobs and agents, or else of all. Only what is open, or has changed since the last pass, is read."""
    owners = {*jobs, ""} if standing_agents else {*jobs}  # a standing agent's stream names no job
    cache.prepare()
    with FileLock(cache.folder / "fetching.lock"):
        state_file, started, total = cache.folder / "fetched.json", time.time(), 0
        state = records.load(state_file)
        prunes = not owners and started - state.get("pruned", 0) > PRUNE_EVERY_S
        minutes = int(started - state["looked"]) // 60 + 5 if state and not prunes else None
        values: dict[str, Value] = {"JOBS": [*jobs], "STANDING": standing_agents or not jobs}
        values |= {"CHANGED_MINUTES": 0 if owners else minutes and max(minutes, 5), "PRUNE": prunes}
        values |= {"ROOT": cache.root, "BUDGET": PASS_BYTES}
        while True:
            names = [name for name in cache.names("open") if not owners or name.partition("@")[0] in owners]
            cursors = [
                f"{path.stat().st_size} {name}/{path.name}\n"
                for name in names
                for path in cache.stream(name).files()
            ]
            body = script(
                __file__, "unread.sh", "fetch.sh", STREAMS=names, CURSORS="".join(cursors), **values
            )
            asked_at = time.time()
            output = remote.run(f"{ATTEMPT_FUNCTIONS}\n{body}", timeout=600).check("read the metrics")
            # The cluster read its clock while we waited, so only an error outside that span is the clock's.
            clock = int(output.section("clock"))
            skew_ms = int(1000 * (min(max(clock, asked_at), time.time()) - clock))
            copied = _take(cache, names, output, skew_ms)
            note_skew(cache, names, skew_ms)
            found = filter(_is_stream_name, output.section("found").split())
            new = {name for name in found if not cache.stream(name).folder.exists()}
            for name in new:
                cache.open(name)
            values |= {"JOBS": [], "STANDING": False, "CHANGED_MINUTES": 0, "PRUNE": False}
            # With no one waiting, the next pass goes on.
            is_reading = bool(jobs and awaits_logs and output.section("unread"))
            if not new and not is_reading and not (copied and output.section("more")):
                break
            total += copied
            (ui or UI()).tell("activity", f"{amount(total)} of metrics so far")
        if prunes:
            cache.prune()
        if not owners:
            records.save(state_file, {"looked": started, "pruned": started if prunes else state["pruned"]})


def _is_stream_name(name: str) -> bool:
    return bool(STREAM_NAME.fullmatch(name)) and is_file_name(name) and name.lower() != HEALTH_STREAM


def _take(cache: SpoolCache, names: list[str], output: Output, skew_ms: int) -> int:
    streams = {name: cache.stream(name) for name in names}
    settled = output.section("settled").split()
    ended = dict(re.findall(r"(?m)^(\S+) (\d{1,11})$", output.section("ended")))
    budget, copied = PASS_BYTES, 0
    for path, encoded in output.each("spool").items():
        name, _, file = path.partition("/")
        if name in streams and _FILE.fullmatch(file) and is_file_name(file) and budget:
            data = zlib.decompressobj(wbits=31).decompress(base64.b64decode(encoded), budget)
            budget -= len(data)
            lines = spool.whole_lines(data, path in settled)
            _append(streams[name], file, lines, skew_ms)
            copied += len(lines)
    unreadable = output.section("unreadable").split()
    for name, stream in streams.items():
        if (name in unreadable) != bool(stream.note.get("is_incomplete")):
            stream.keep(is_incomplete=name in unreadable)
    for name, stream in streams.items() if not output.section("more") else ():
        if name not in ended:
            if stream.note.get("ended_ms"):
                stream.keep(ended_ms=None)
        elif not stream.note.get("ended_ms"):
            stream.keep(ended_ms=int(ended[name]) * 1000 + _worth_correcting(skew_ms))
        if name in ended and time.time() - stream.note["ended_ms"] / 1000 > SETTLE_S:
            cache.close(name)
    return copied


def _append(stream: MetricStream, file: str, lines: bytes, skew_ms: int) -> None:
    if not lines:
        return
    if file not in stream.note["corrections"]:  # fixed once, so that a resend is identical
        latest = lines[-spool.MAX_RECORD_BYTES :].split(b"\n")
        latest.sort(key=lambda line: -(spool.time_of(line) or 0))
        newest = next((each["time_ms"] for line in latest for each in spool.records_in(line)), 0)
        # A compute node can be ahead of the login node, and one future sample blocks all present ones.
        correction = _worth_correcting(min(skew_ms, int(time.time() * 1000) - newest))
        stream.keep(corrections=stream.note["corrections"] | {file: correction})
    with (stream.folder / file).open("ab") as kept:
        kept.write(lines)


def _worth_correcting(milliseconds: int) -> int:
    return milliseconds if abs(milliseconds) > CLOCK_TOLERANCE_MS else 0
