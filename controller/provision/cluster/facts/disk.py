"""How much room the root has: the least of what df and the quota tools allow."""

import re

from provision.core.errors import ProvisionError
from provision.core.frozen import frozen

GIB = 1 << 30


@frozen
class Disk:
    folder: str  # the root, or the nearest folder above it that exists
    writable: bool
    free_bytes: int | None
    free_files: int | None

    def require(self, size: float, files: int) -> None:
        hint = "free some (`provision clean`), or set `root` to a roomier volume such as scratch"
        if not self.writable:
            raise ProvisionError(
                f"you cannot write to {self.folder}", "set `root` to a folder of yours", "disk"
            )
        if self.free_bytes is not None and self.free_bytes < size:
            cause = f"{self.folder} has {self.free_bytes / GIB:.1f} GiB of space or quota left"
            raise ProvisionError(f"{cause}, and the install needs about {size / GIB:.1f}", hint, "disk")
        if self.free_files is not None and self.free_files < files:
            cause = f"{self.folder} has inodes or quota for {self.free_files:,} more files"
            raise ProvisionError(f"{cause}, and the install needs about {files:,}", hint, "disk")


def parse_disk(folder: str, writable: bool, df_blocks: str, df_inodes: str, quota: str) -> Disk:
    row = r"(?m)^(.*?\S)\s+([1-9]\d*)\s+\d+\s+(\d{1,20})\s+\d+%\s+(/.*)$"
    blocks, inodes = re.search(row, df_blocks), re.search(row, df_inodes)
    free_kib, free_files = [int(blocks[3])] if blocks else [], [int(inodes[3])] if inodes else []
    for volume in (blocks[1], blocks[4], folder) if blocks else ():
        # quota and `lfs quota` both print used, soft, hard and grace, for space and then for files.
        usage = r"\s+(\d{1,20})\*?\s+(\d{1,20})\s+(\d{1,20})(?!\d)"
        grace = r"(?:\s+(?:-|none|expired|\d+[a-z:]\w*))?"
        if found := re.search(rf"(?m)^[ \t]*{re.escape(volume)}{usage}{grace}{usage}", quota):
            for free, (used, soft, hard) in (
                (free_kib, found.groups()[:3]),
                (free_files, found.groups()[3:]),
            ):
                free += [max(0, int(limit) - int(used)) for limit in (soft, hard) if int(limit)]
    return Disk(folder, writable, min(free_kib) * 1024 if free_kib else None, min(free_files, default=None))
