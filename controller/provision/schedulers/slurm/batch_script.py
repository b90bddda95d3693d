"""A user's batch script, read as sbatch reads it. What Slurm would reject is repaired; what it ignores is flagged."""

import re

from provision.config.text_file import decode_text
from provision.core.errors import UsageError
from provision.core.units import whole_number
from provision.schedulers import script_text
from provision.schedulers.batch_script import BatchScript
from provision.schedulers.slurm.options import parse_options, short_time_caution

_LOOKS_LIKE_DIRECTIVE = re.compile(r"(?i)\s*(#!?\s*)?(SBATCH|SBTACH|SBACTH|SBATH)\s+[-\u2013\u2014]")
CONTAINER_OPTIONS = {"container-image", "container-name", "container", "image", "environment"}


def read_batch_script(data: bytes, name: str) -> BatchScript:
    script = BatchScript(name)
    warn = script.warnings.append
    lines = decode_text(data, name).split("\n")
    directives = (line for line in lines if line.startswith("#SBATCH") or _LOOKS_LIKE_DIRECTIVE.match(line))
    script_text.check_size(directives, name, "#SBATCH")
    if b"\r" in data:
        warn(f"{name} has DOS line breaks, which Slurm rejects: they were converted")
    first_command, shebang = script_text.header_of(lines)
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
        if re.match(r"#(PBS|BSUB|\$)\s+-", line) and not any("#PBS" in each for each in script.warnings):
            warn(f"{place}: #PBS, #$ and #BSUB lines are not passed on; write them as #SBATCH")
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
    words = script_text.directive_words(line.removeprefix("#SBATCH"), place, warnings, "Slurm", 2)
    if words[:1] in (["hetjob"], ["packjob"]):
        raise UsageError(f"{place}: heterogeneous jobs are not supported", "submit this one with sbatch")
    return words


def _check_body(script: BatchScript) -> None:
    script_text.check_commands(script, "sbatch")
    if re.search(r"scontrol .*Command=", script.commands):
        script.cautions.append(
            f"{script.name} looks itself up by Slurm's Command=, which is not its path here; use $SLURM_SUBMIT_DIR"
        )


def _check_options(script: BatchScript) -> None:
    name, options, warn = script.name, script.options, script.warnings.append
    if caution := short_time_caution(options.get("time") or ""):
        warn(f"{name}: {caution}")
    if (memory := whole_number(options.get("mem") or "")) and memory <= 512:
        warn(f"{name}: to Slurm --mem={memory} is megabytes; gigabytes are written {memory}G")
    if re.match(r"(?i)(?!all\b|none\b|nil\b).", options.get("export") or ""):
        warn(f"{name}: --export drops all other variables unless it starts with ALL,")
