"""`provision init --project`: a first provision.yaml, from what the folder holds."""

import re
from pathlib import Path

from provision.config.text_file import is_file, read_bytes
from provision.core import cluster_state
from provision.core.errors import UsageError
from provision.core.ui import UI

_REQUIREMENTS = (
    "uv.lock",
    "poetry.lock",
    "pylock.toml",
    "requirements.txt",
    "environment.yml",
    "environment.yaml",
    "pyproject.toml",
)


def requirements_in(folder: Path) -> str | None:
    """A pyproject.toml may hold only the settings of tools."""
    name = next((name for name in _REQUIREMENTS if is_file(folder / name)), None)
    if name == "pyproject.toml" and not re.search(
        rb"(?m)^(\xef\xbb\xbf)?\[(project|tool\.poetry)\b", read_bytes(folder / name)
    ):
        return None
    return name


def write_starter(cluster: str | None, output: Path | None, ui: UI) -> tuple[Path, str]:
    from provision.config.yaml_file import as_yaml

    path = (output or Path("provision.yaml")).absolute()
    if path.exists() and ui.ask("confirm", f"Replace {path}?") != "yes":
        raise UsageError(f"{path} is there already", "edit it, or replace it with --yes")
    cluster = cluster or cluster_state.last_used()
    requirements = requirements_in(path.parent)
    lines = [
        f"cluster: {as_yaml(cluster)}" if cluster else "# cluster: a playbook's name, or user@host",
        "env:",
        f"  requirements: {requirements}"
        if requirements
        else "  packages: []  # besides torch and torchvision",
        "# job: {gpus: 1, cpus: 8, memory: 32G, time: 4h}",
        "# datasets:  # each is linked into every job's folder, here as ./imagenet",
        "#   imagenet: /scratch/{user}/imagenet",
        "outputs: [checkpoints]  # each job has its own",
    ]
    text = "".join(f"{line}\n" for line in lines)
    path.write_text(text, encoding="utf-8")
    return path, text
