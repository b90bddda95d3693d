"""command.py WORD...: prints the shell code that does what `uv WORD...` should. The environment's Python runs it."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from provision_agent.startup.uv_shim import checks, stand_in
from provision_agent.startup.uv_shim.arguments import Arguments, parse

# They choose or change the project's environment, or say what kind of program follows.
_LEFT_OUT = re.compile(
    r"--((no-|only-)?(extra|group|dev)|package|python|all-.+|locked|frozen|no-sync|active|isolated|exact"
    r"|no-default-groups|no-editable|offline|no-project|module|script)"
)
# uv puts its own folder first on PATH, where a program that calls uv would find it.
_BEHIND_SHIM = [
    "sh",
    "-c",
    'PATH=$1:$PATH && shift && exec "$@"',
    "uv",
    str(Path(__file__).parents[1] / "bin"),
]


def shell_code(given: Arguments) -> str:
    is_offline = given.has("--offline") or bool(os.environ.get("PROVISION_JOB"))
    if given.action == "venv":
        stand_in.remove(
            Path(*given.values("--directory")[-1:], given.program[0])
            if given.program
            else _project_venv(given)
        )
    if given.action not in ("run", "sync") or given.has("--help"):
        return 'export UV_NO_SYNC=1; exec uv "$@"'
    if given.action == "run" and _has_own_requirements(given):
        return f'exec uv {"--offline" * (is_offline and not given.has("--offline"))} "$@"'
    refusal = checks.refusal(given)
    if refusal:
        return _ending(refusal, 2)
    if given.action == "sync":
        return _sync(_project_venv(given))
    words, uv = [*_BEHIND_SHIM, *_interpreter(given)] if given.program else [], shutil.which("uv")
    if uv:
        kept = [
            name if value is None else f"{name}={value}"
            for name, value in given.options
            if not _LEFT_OUT.fullmatch(name)
        ]
        ours = ["--no-project", "--python", sys.executable, *["--offline"] * is_offline]
        words = [uv, "run", *ours, *kept, *words]
    skipped = len(sys.argv) - 1 - len(given.program)
    return f'unset UV_NO_SYNC; shift {skipped}; exec {" ".join(map(shlex.quote, words))} "$@"'


def _ending(message: str, status: int) -> str:
    print(f"provision: {message}", file=sys.stderr)
    return f"exit {status}"


def _sync(venv: Path) -> str:
    skipped = "skipping uv sync, since the project's packages are installed already"
    try:
        if venv.resolve() == Path(sys.prefix).resolve() or stand_in.make(venv):
            return _ending(skipped, 0)
    except OSError as error:
        return _ending(f"{skipped}; {venv} could not be made: {error.strerror}", 0)
    # A script would go on to activate it, and take it to be up to date.
    return _ending(
        f"uv sync cannot update {venv}, which is another environment and is left as it is;"
        " remove it from the project's folder to use the project's environment, or give --no-env to keep it",
        2,
    )


def _program_path(given: Arguments) -> Path:
    return Path(*given.values("--directory")[-1:], *given.program[:1])


def _is_script(given: Arguments) -> bool:
    return given.has("--script") or _program_path(given).suffix in (".py", ".pyw", ".pyc", ".pyz")


def _has_own_requirements(given: Arguments) -> bool:
    """uv gives a script that lists them an environment of its own, and never the project's."""
    if given.program and not given.has("--module") and _is_script(given):
        with suppress(OSError):
            return bool(re.search(rb"(?m)^# /// script\r?$", _program_path(given).read_bytes()))
    return False


def _interpreter(given: Arguments) -> list[str]:
    if given.has("--module"):
        return ["python", "-m"]
    is_package = os.path.isfile(_program_path(given) / "__main__.py")
    return ["python"] * (_is_script(given) or is_package or given.program[0] == "-")


def _project_venv(given: Arguments) -> Path:
    """Beside a workspace's lock file, or else the nearest pyproject.toml."""
    folders = checks.project_folders(given)
    top = next((each for each in folders if (each / "uv.lock").exists()), [*folders, Path()][0])
    return top / (os.environ.get("UV_PROJECT_ENVIRONMENT") or ".venv")


if __name__ == "__main__":
    sys.stdout.buffer.write(os.fsencode(shell_code(parse(sys.argv[1:]))))
