"""This node's processes."""

import os
import re
import subprocess
from contextlib import suppress
from typing import Dict, List, NamedTuple, Optional, Sequence, Set

from .files import names_in, read_text


class Process(NamedTuple):
    pid: int
    parent: int
    words: str
    caught: Optional[int] = None  # masks of signals, where the system says
    ignored: int = 0

    def catches(self, number: int) -> bool:
        return self.caught is None or bool(self.caught >> (number - 1) & 1)

    def ignores(self, number: int) -> bool:
        return bool(self.ignored >> (number - 1) & 1)


def rename_this_process() -> None:
    """Or a script's `killall python` would end it."""
    with suppress(OSError), open("/proc/self/comm", "w") as file:
        file.write("provision")


def output_of(*command: str, timeout_s: int = 20) -> Optional[str]:
    """None if it fails. In a session of its own, so that a signal to the job's group spares it."""
    with suppress(OSError, subprocess.SubprocessError):
        nothing = subprocess.DEVNULL
        said = subprocess.check_output(
            command, stdin=nothing, stderr=nothing, timeout=timeout_s, start_new_session=True
        )
        return os.fsdecode(said)
    return None


def living() -> Dict[int, Process]:
    listing = output_of("ps", "-A", "-ww", "-o", "pid=", "-o", "ppid=", "-o", "stat=", "-o", "args=") or ""
    rows = (line.split(None, 3) for line in listing.splitlines())
    alive = (row for row in rows if len(row) == 4 and not row[2].startswith("Z"))
    return {int(pid): Process(int(pid), int(parent), words) for pid, parent, _, words in alive}


def children(table: Dict[int, Process], parent: int) -> List[int]:
    return [each.pid for each in table.values() if each.parent == parent]


def tree(table: Dict[int, Process], top: int) -> Set[int]:
    return {top}.union(*(tree(table, child) for child in children(table, top)))


def with_signal_masks(process: Process) -> Process:
    with suppress(OSError):
        masks = dict(re.findall(r"Sig(Cgt|Ign):\s*(\w+)", read_text(f"/proc/{process.pid}/status")))
        if masks or os.path.isdir("/proc/self"):
            caught, ignored = (int(masks.get(name, "0"), 16) for name in ("Cgt", "Ign"))
            return process._replace(caught=caught, ignored=ignored)
    return process


def with_variables(*starts: str) -> Set[int]:
    """Those that were started with a variable that begins in each of these ways. A \\0 ends a value."""
    found = set()
    for pid in filter(str.isdigit, names_in("/proc")):
        with suppress(OSError):
            variables = "\0" + read_text(f"/proc/{pid}/environ")
            if all("\0" + start in variables for start in starts):
                found.add(int(pid))
    return found


def send(pids: Sequence[int], number: int) -> None:
    """A negative one is a group."""
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)


def is_alive(pid: int) -> bool:
    with suppress(OSError):
        os.kill(pid, 0)
        return True
    return False
