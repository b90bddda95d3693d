"""A user's batch script, read as sbatch reads it. What Slurm would reject is repaired; what it ignores is flagged."""

import re
import shlex
from collections.abc import Callable

from provision.config.text_file import UNREADABLE, decode_text
from provision.core.errors import UsageError
from provision.core.units import whole_number
from provision.schedulers.batch_script import BatchScript
from provision.schedulers.slurm.options import parse_options, short_time_caution

MAX_DIRECTIVE_CHARACTERS = 64_000
# What is quoted, or a comment, is meant as it stands.
_AS_TYPED = r"""(?P<kept>"[^"]*"|'[^']*'|#.*)"""
_LOOKS_LIKE_DIRECTIVE = re.compile(r"(?i)\s*(#!?\s*)?(SBATCH|SBTACH|SBACTH|SBATH)\s+[-\u2013\u2014]")
_BASH_ONLY = re.compile(r"(?m)^[ \t]*(source|module|function|declare|conda activate)\s|\[\[|&>|<<<|\w=\(")
CONTAINER_OPTIONS = {"container-image", "container-name", "container", "image", "environment"}


def read_batch_script(data: bytes, name: str) -> BatchScript:
    script = BatchScript(name)
    warn = script.warnings.append
    lines = decode_text(data, name).split("\n")
    directives = (line for line in lines if line.startswith("#SBATCH") or _LOOKS_LIKE_DIRECTIVE.match(line))
    if sum(map(len, directives)) > MAX_DIRECTIVE_CHARACTERS:
        cause = f"{name} has more than the limit of {MAX_DIRECTIVE_CHARACTERS:,} characters in #SBATCH lines"
        raise UsageError(cause, "is it the right file?")
    if b"\r" in data:
        warn(f"{name} has DOS line breaks, which Slurm rejects: they were converted")
    first_command = next((n for n, line in enumerate(lines) if line.strip()[:1] not in ("", "#")), len(lines))
    shebang = next((n for n, line in enumerate(lines[:first_command]) if re.match(r"\s*#!\s*/", line)), None)
    if shebang is not None:
        script.shebang = lines[shebang].strip()
    if shebang != 0 or lines[0] != lines[0].lstrip():
        warn(f"{name} does not start with #!, which Slurm requires: {script.shebang} was put first")
    for index, line in enumerate(lines):
        place = f"{name}:{index + 1}"
        if index < first_command and line.startswith("#SBATCH"):
            script.options = parse_options(_words_of(line, place, script.warnings), place, script.options)
            continue
        if index < first_command and index != shebang and line.strip():
            script.comments.append(line)
        if re.match(r"#(PBS|BSUB)\s+-", line) and not any("#PBS" in each for each in script.warnings):
            warn(f"{place}: #PBS and #BSUB lines are not passed on; write them as #SBATCH")
        if _LOOKS_LIKE_DIRECTIVE.match(line) and not line.lstrip().startswith("sbatch"):
            warn(f"{place}: Slurm ignores `{line.strip()}`: {_why_ignored(line)}")
    script.body, script.job_name = "\n".join(lines[first_command:]), script.options.get("job-name")
    _check_body(script)
    _check_options(script)
    return script


def _why_ignored(line: str) -> str:
    if line.startswith("#SBATCH"):
        return "it comes after the first command"
    is_indented = line.lstrip().startswith("#SBATCH")
    return "it is indented" if is_indented else "it does not start with exactly #SBATCH"


def _words_of(line: str, place: str, warnings: list[str]) -> list[str]:
    typed = line.removeprefix("#SBATCH")
    text = _repaired(typed, r"[\u201c\u201d\u2018\u2019]", lambda m: '"' if m[0] in "\u201c\u201d" else "'")
    dashes = r"(?<!\S)-?[\u2010-\u2015\u2212]+-?(\w[\w-]*)"
    text = _repaired(text, dashes, lambda m: "-" * min(len(m[1]), 2) + m[1])
    text = _repaired(text, r"(?<!\S)(--[\w-]+)\s*=\s*(?=[^\s#])", lambda m: f"{m[1]}=")
    if text != typed:
        warnings.append(
            f"{place}: Slurm would misread its dashes, quotes or spaces: read as `{text.strip()}`"
        )
    try:
        words = shlex.split(text, comments=True)
    except ValueError as error:
        raise UsageError(f"{place}: {str(error).lower()}", "close the quote") from error
    if words[:1] in (["hetjob"], ["packjob"]):
        raise UsageError(f"{place}: heterogeneous jobs are not supported", "submit this one with sbatch")
    return words


def _repaired(text: str, mistake: str, repair: Callable[[re.Match[str]], str]) -> str:
    return re.sub(f"{mistake}|{_AS_TYPED}", lambda found: found["kept"] or repair(found), text)


def _check_body(script: BatchScript) -> None:
    name, commands, warn = script.name, script.commands, script.warnings.append
    if not commands.strip():
        raise UsageError(f"{name} has no command in it", "is it the right file?")
    if UNREADABLE in commands:
        raise UsageError(f"{name} has a command that is not in UTF-8", "save the file as UTF-8")
    if script.is_shell and re.search(r"(?m) \\[ \t]+$", commands):
        warn(f"{name} has a space after a line's last \\, so that line is not continued")
    if re.search(r"[/ ]sh\b", script.shebang) and _BASH_ONLY.search(commands):
        script.shebang = re.sub(r"(?<=[/ ])sh\b", "bash", script.shebang)
        warn(
            f"{name} asks for sh but uses `source` or other bash, which fails where sh is dash: bash runs it"
        )
    if re.search(r"scontrol .*Command=", commands):
        script.cautions.append(
            f"{name} looks itself up by Slurm's Command=, which is not its path here; use $SLURM_SUBMIT_DIR"
        )
    if re.search(r"(?<![\w./-])sbatch ", commands):
        script.cautions.append(
            f"{name} calls sbatch: the jobs that it submits are not listed, waited for or cancelled with it"
        )


def _check_options(script: BatchScript) -> None:
    name, options, warn = script.name, script.options, script.warnings.append
    if caution := short_time_caution(options.get("time") or ""):
        warn(f"{name}: {caution}")
    if (memory := whole_number(options.get("mem") or "")) and memory <= 512:
        warn(f"{name}: to Slurm --mem={memory} is megabytes; gigabytes are written {memory}G")
    if re.match(r"(?i)(?!all\b|none\b|nil\b).", options.get("export") or ""):
        warn(f"{name}: --export drops all other variables unless it starts with ALL,")
