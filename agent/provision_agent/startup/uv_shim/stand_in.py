"""The .venv that `uv sync` leaves, for scripts that activate it or call its programs.

It names no version of the environment, so one that outlasts its job or session is never out of date.
"""

from __future__ import annotations

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

_MARK = ".provision"
_INACTIVE = (
    "provision: this .venv stands for the project's environment, which is not active: call uv sync first"
)
_FORWARD = f"""#!/bin/sh
[ -n "${{PROVISION_ENV_PREFIX-}}" ] || {{ echo "{_INACTIVE}" >&2 && exit 127; }}
exec "$PROVISION_ENV_PREFIX/bin/${{0##*/}}" "$@"
"""
_ACTIVATE = f"""[ -n "${{PROVISION_ENV_PREFIX-}}" ] || {{ echo "{_INACTIVE}" >&2 && return 1; }}
export VIRTUAL_ENV="$PROVISION_ENV_PREFIX"
deactivate() {{ :; }}
"""


def make(venv: Path) -> bool:
    """Unless an environment with packages of its own is there. Several tasks may do this at once."""
    programs = venv / "bin"
    is_empty_venv = (venv / "pyvenv.cfg").exists() and not any(venv.glob("lib/*/site-packages/*.dist-info"))
    if (programs / _MARK).exists() or not any(venv.glob("*/*")):
        programs.mkdir(parents=True, exist_ok=True)
    elif not is_empty_venv or venv.is_symlink():
        return False
    _put(programs / _MARK, _FORWARD)
    _put(programs / "activate", _ACTIVATE)
    for name in {*os.listdir(Path(sys.prefix, "bin"))} - {"activate", "uv"}:
        with suppress(FileExistsError, FileNotFoundError):
            if (programs / name).is_symlink() and os.readlink(programs / name) != _MARK:
                (programs / name).unlink()
            (programs / name).symlink_to(_MARK)
    return True


def remove(venv: Path) -> None:
    """Only its programs: the folder may hold other things."""
    if (venv / "bin" / _MARK).exists():
        shutil.rmtree(venv / "bin", ignore_errors=True)


def _put(path: Path, text: str) -> None:
    part = path.parents[1] / f".{os.uname().nodename}.{os.getpid()}"
    part.write_text(text, encoding="utf-8")
    part.chmod(0o755)
    part.replace(path)
