"""Which of a job's processes are to get the warning. It would kill a launcher, or a data loader's workers. Pure."""

import re
import signal
from typing import Dict, List

from .processes import Process, children
from .schedulers import STEP_LAUNCHER

STARTS_STEP = re.compile(STEP_LAUNCHER)
_SHELL = re.compile(r"([^ ]*/)?(sh|bash|dash|zsh|ksh|t?csh)( |$)")
_LAUNCHER = re.compile(
    r"([^ ]*/)?(uv|timeout|mpirun|mpiexec[.\w]*|orted|prted|prterun|hydra_pmi_proxy) "
    r"|(Apptainer|Singularity) runtime parent|([^ ]*/)?(squashfuse|fuse-overlayfs|fuse2fs)"
    r"|[^ ]*python[^ ]* (-u )?(-m torch\.distributed\.|[^ ]*bin/(torchrun|accelerate|deepspeed) )"
)


def listeners(table: Dict[int, Process], pid: int, number: int, has_trap: bool = False) -> List[int]:
    """The topmost that catch it. `has_trap` is what the script's text says, of the first."""
    process = table.get(pid)
    if not process or STARTS_STEP.match(process.words):
        return []
    is_shell = _SHELL.match(process.words)
    if not (is_shell or _LAUNCHER.match(process.words)) and process.catches(number):
        return [pid]
    own = children(table, pid)
    below = [each for child in own for each in listeners(table, child, number)]
    if not (is_shell and _traps(process, number, has_trap)):
        return below
    # A trap runs at once, and passes the signal on as it sees fit, unless a command in the foreground holds it up.
    return [pid] if all(table[child].ignores(signal.SIGQUIT) for child in own) else [pid, *below]


def _traps(shell: Process, number: int, has_trap: bool) -> bool:
    """A shell catches INT anyway, and with a trap on EXIT every fatal signal, only to die of it."""
    if shell.caught is None:
        return has_trap
    catches_anyway = number == signal.SIGINT or shell.catches(signal.SIGXFSZ)
    return shell.catches(number) and (has_trap or not catches_anyway)
