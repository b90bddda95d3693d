"""uv.lock, as uv itself exports it."""

import os
import subprocess
from pathlib import Path

import tomli

from provision.core.errors import UsageError, last_line
from provision.core.platform.system import capture
from provision.environments.requirements.pyproject import Table

TIMEOUT_S = 120


def export(lock: Path, project: Path, extras: list[str], groups: list[str] | None) -> tuple[Table, bool]:
    """As a pylock.toml, and whether uv could tell that it is fresh."""
    chosen = [f"--extra={name}" for name in extras]
    chosen += [] if groups is None else ["--no-default-groups", *(f"--group={name}" for name in groups)]
    # To check can take the network, the project's Python, or a build that needs torch. Reading takes none of them.
    done = _run(project, "--locked", *chosen)
    if "needs to be updated" in done.stderr:
        why = done.stderr.partition("cause:")[2].strip().partition("\n")[0]
        raise UsageError(f"{lock} is out of date: {why or 'pyproject.toml has changed'}", "run `uv lock`")
    is_checked = not done.returncode
    if not is_checked and (done := _run(project, "--frozen", *chosen)).returncode:
        said = " ".join(done.stderr.partition("error:")[2].split())[:300] or last_line(done.stderr)
        raise UsageError(
            f"uv cannot read {lock}: {said}", "check env.extras and env.groups, or run `uv lock`"
        )
    return tomli.loads(done.stdout), is_checked


def alone(data: Table) -> Table:
    """With no pyproject.toml to choose among them, every package that it lists."""
    packages = []
    for each in data["package"]:
        files = {key: each[key] for key in ("wheels", "sdist") if key in each}
        for file in (*files.get("wheels", []), *filter(None, [files.get("sdist")])):
            file["hashes"] = dict([file["hash"].split(":")] if "hash" in file else [])
        marker = " or ".join(f"({marker})" for marker in each.get("resolution-markers", []))
        if index := each["source"].get("registry"):
            packages.append(
                {"name": each["name"], "version": each["version"], "index": index, **files}
                | ({"marker": marker} if marker else {})
            )
    return {"requires-python": data.get("requires-python", ""), "packages": packages}


def _run(project: Path, *options: str) -> "subprocess.CompletedProcess[str]":
    from uv import find_uv_bin

    own = {name: value for name, value in os.environ.items() if name not in ("UV_FROZEN", "UV_LOCKED")}
    command = [
        find_uv_bin(),
        "export",
        "--color=never",
        "--format=pylock.toml",
        "--no-python-downloads",
        *options,
    ]
    try:
        return capture(
            command,
            TIMEOUT_S,
            cwd=project,
            env=own | {"UV_SYSTEM_CERTS": "1"},
            stdin=subprocess.DEVNULL,
            encoding="utf-8",
        )
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, 1, "", f"it took over {TIMEOUT_S} s")
