"""Whether a batch script runs other code than what is sent with it. Pure."""

import posixpath
import re
from collections.abc import Iterable

_ASSIGNMENT = re.compile(r"""(?m)^[ \t]*(?:export +)?(\w+)=("[^"\n]*"|'[^'\n]*'|[^\s;]*)""")
_CD = re.compile(
    r"""(?m)(?:^|[;&|]|\bthen|\bdo)[ \t]*(?:cd|pushd|(popd))\b[ \t]*((?:"[^"\n]*"|[^\s;&|#)])*)"""
)
_VARIABLE = re.compile(r"\$\{?(\w+)(?::?-[^}]*)?\}?")
# A place that depends on the job is its own folder, or one that the script has copied the code to.
_OF_THE_JOB = re.compile(
    r"\$\{?(SLURM_|PROVISION_|(PBS|SGE)_(?!O_HOME)|\w*TMP|PWD|OLDPWD|LOCAL)|\$\(|`|^/(tmp|dev/shm)\b"
)


def other_folder(commands: str, chdir: str | None) -> str | None:
    """The fixed folder on the cluster that it has moved to by its last `cd`, as the script writes it."""
    place = chdir if chdir and _is_fixed(chdir) else None
    for found in _CD.finditer(commands):
        target = _filled_in(found[2], commands[: found.start()]) or "~"
        if found[1] or target == "-" or _OF_THE_JOB.search(target):
            place = None
        elif _is_fixed(target):
            place = target
        elif place:
            place = posixpath.join(place, target)
    return place


def other_copy(commands: str, sent: Iterable[str]) -> str | None:
    """A fixed path on the cluster by which it names one of the project's Python files."""
    names = {posixpath.basename(name) for name in sent}
    for found in re.finditer(r"(?<!\S)[\"']?[/~$][^\s;&|]*\.py\b", commands):
        path = _filled_in(found[0], commands[: found.start()])
        if _is_fixed(path) and posixpath.basename(path) in names:
            return path
    return None


def _is_fixed(path: str) -> bool:
    return path.startswith(("/", "~", "$")) and not _OF_THE_JOB.search(path)


def _filled_in(word: str, before: str) -> str:
    values: dict[str, str] = {}

    def fill(text: str) -> str:
        return _VARIABLE.sub(lambda used: values.get(used[1], used[0]), re.sub("[\"']", "", text))[:4096]

    for name, value in _ASSIGNMENT.findall(before):
        values[name] = fill(value)
    return fill(word)
