"""Where a job's output and errors go. The supervisor opens them, or PBS would show nothing until the end. Pure."""

import posixpath
import re
from collections.abc import Mapping

from provision.core.jobs import JobSpec
from provision.schedulers.base import SchedulerContext, usual_log


def job_name(spec: JobSpec) -> str:
    """Both refuse many characters, and Grid Engine a digit first."""
    plain = re.sub(r"(?a)[^\w.+-]", "_", spec.name)[:200]
    return plain if plain[:1].isalpha() else f"job_{plain}"


def log_patterns(spec: JobSpec, context: SchedulerContext, placeholders: Mapping[str, str]) -> list[str]:
    """`placeholders` has the % letter for each variable that the scheduler allows in a path."""
    options = spec.allocation.options
    known = {"$HOME": context.home, "$USER": context.user, "$JOB_NAME": job_name(spec)}
    names = {name: _literal(value) for name, value in known.items()} | {**placeholders}
    start_in = _literal(posixpath.join(spec.start_in, spec.allocation.chdir or ""))

    def path(typed: str | None, kind: str) -> str | None:
        if not typed:
            return None
        text = _literal(re.sub(r"^~(?=/|$)", "$HOME", re.sub(r"^[\w.-]*:", "", typed)))
        text = re.sub(r"\$\{(\w+)\}", r"$\1", text)
        text = re.sub("|".join(map(re.escape, names)), lambda found: names[found[0]], text)
        name = f"{job_name(spec)}.{kind}%A" + ".%a" * bool(spec.array)
        return posixpath.normpath(posixpath.join(start_in, text, name * text.endswith("/")))

    output = path(options.get("-o"), "o") or usual_log(spec)
    is_joined = (options.get("-j") or "n")[:1].lower() != "n"
    return [output, (not is_joined and path(options.get("-e"), "e")) or output]


def _literal(text: str) -> str:
    return text.replace("%", "%%")
