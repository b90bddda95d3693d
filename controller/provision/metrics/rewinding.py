"""Sending again what a restart of Prometheus may have dropped.

Samples that came out of order are only in its write-behind log until the next compaction, which deletes the log's
older segments. Replaying that log can lose them. So each stream's cursors say which segment it last wrote to,
and where they stood when all that it had sent was compacted.
"""

from pathlib import Path

from filelock import FileLock

from provision.core import records
from provision.core.records import Record


def log_segments(data_folder: Path) -> list[int]:
    return sorted(int(path.name) for path in data_folder.glob("wbl/*") if path.name.isdigit())


def rewind_point(state: Record, segments: list[int]) -> Record:
    """What to add to a stream's state, as that was before its latest samples were accepted."""
    if not segments:
        return {}
    is_compacted = state.get("segment", -1) < segments[0]
    return {"segment": segments[-1]} | ({"compacted": state["cursors"]} if is_compacted else {})


def rewind(cursors: Path, segments: list[int]) -> None:
    """While Prometheus is stopped."""
    for folder in cursors.glob("*/") if segments else ():
        with FileLock(folder / "lock"):
            for file in (each for each in folder.glob("*.json") if not each.name.endswith(".series.json")):
                if (state := records.load(file)).get("segment", -1) >= segments[0]:
                    (folder / "done" / file.stem).unlink(missing_ok=True)
                    records.save(file, state | {"cursors": state["compacted"], "stages_ended": 0})
