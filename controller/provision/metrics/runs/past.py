"""The runs of a long history's old jobs, in one file. Reading each job again takes ten times as long."""

import json
from contextlib import suppress
from pathlib import Path

from provision.core import records
from provision.core.fingerprint import fingerprint
from provision.core.frozen import frozen
from provision.core.home import cache_folder
from provision.metrics.runs.table import Run
from provision.metrics.spool import MALFORMED


@frozen
class PastRuns:
    runs: list[Run]
    jobs: set[str]  # all that were looked at, other projects' too


def load(listing: object, stamp: str) -> PastRuns | None:
    """If the old jobs are still those that had this stamp."""
    with suppress(OSError, *MALFORMED):
        record = records.load(_file(listing))
        if record["stamp"] == stamp:
            return PastRuns([Run(*row) for row in record["runs"]], {*record["jobs"]})
    return None


def save(listing: object, stamp: str, past: PastRuns) -> None:
    rows = [[*vars(run.judged({})).values()] for run in past.runs]
    record = {"format": records.FORMAT, "stamp": stamp, "runs": rows, "jobs": [*past.jobs]}
    with suppress(OSError):  # records.save would sort the parameters
        records.replace_file(_file(listing), json.dumps(record))


def _file(listing: object) -> Path:
    return cache_folder() / "runs" / f"{fingerprint([listing, [*Run.__annotations__]])}.json"
