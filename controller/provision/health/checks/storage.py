"""Room under the root, and results that the site's purge is about to take."""

from collections.abc import Iterator

from provision.cluster.cluster import Cluster
from provision.cluster.facts.disk import GIB
from provision.core import units
from provision.core.formatting import amount, some, span
from provision.core.safe_text import name_or
from provision.health.check import Check, graded
from provision.ssh.script import script

LOW_BYTES, LAST_BYTES = 5 * GIB, GIB // 2
LOW_FILES, LAST_FILES = 20_000, 1000
PURGE_NOTICE_S = 7 * 86400
_MAKE_ROOM = "run `provision clean`, remove old results, or set `root` to a roomier volume"


def check_storage(cluster: Cluster) -> Iterator[Check]:
    disk = cluster.site.disk
    if (size := disk.free_bytes) is None:
        yield Check("quota", "unknown", f"df says nothing of {disk.folder}", "the file system may be hung")
    elif not disk.writable:
        yield Check("quota", "critical", f"{disk.folder} is read-only", _MAKE_ROOM)
    else:
        detail = f"{amount(size)} of space or quota left in {disk.folder}"
        yield Check("quota", graded(size < LAST_BYTES, size < LOW_BYTES), detail, _MAKE_ROOM)
    if (files := disk.free_files) is not None:
        detail = f"room for {files:,} more files"
        yield Check("inodes", graded(files < LAST_FILES, files < LOW_FILES), detail, _MAKE_ROOM)
    if purge_after := cluster.settings.playbook.purge_after:
        yield _purge(cluster, units.seconds(purge_after, "d"))


def _purge(cluster: Cluster, limit_s: int) -> Check:
    age_s = limit_s - min(PURGE_NOTICE_S, limit_s // 4)
    body = script(__file__, "old_results.sh", ROOT=cluster.layout.root, MINUTES=age_s // 60)
    if not (old := cluster.remote.run(body, 600).text.split()):
        return Check("purge", "ok", f"no result is near the purge after {span(limit_s)}")
    detail = f"results of {some(old)} are over {span(age_s)} old, and the site purges after {span(limit_s)}"
    return Check("purge", "warn", detail, f"keep what you need: `provision pull {name_or('JOB', old[0])}`")
