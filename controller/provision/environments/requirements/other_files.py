"""Files that list packages in a form that is not read. Each is named for what it is."""

import re
from pathlib import Path

from provision.core.errors import UsageError

_IN_PROJECT = (
    "write `.` in a requirements.txt, or in env.packages: that installs the project and what it needs"
)
_FROM_CONDA = "make an environment.yml with `conda env export`"
_BY_NAME = {
    r"setup\.(py|cfg)": ("a package's build script", _IN_PROJECT),
    r"Pipfile(\.lock)?": ("Pipenv's", "make a requirements.txt with `pipenv requirements`"),
    r"pdm\.lock": ("PDM's lock file", "make a pylock.toml with `pdm export -f pylock`"),
    r"pixi\.(toml|lock)": (
        "pixi's",
        "make an environment.yml with `pixi workspace export conda-environment`",
    ),
    r"conda-lock\.ya?ml": ("conda-lock's", "name the environment.yml that it was made from"),
    r"(Docker|Container)file.*|.*\.(def|sif)": ("for a container", "name the image with --container"),
    r".*\.(py|ipynb|sh)": ("a program", "list its packages in a requirements.txt"),
}
_BY_CONTENT = {
    r"^# packages in environment at |^# Name +Version +Build": ("the output of `conda list`", _FROM_CONDA),
    r"^@EXPLICIT|^# \$ conda create --name": ("conda's list of packages for one machine", _FROM_CONDA),
    r"^Package +Version.*\n-+ +-+": ("the output of `pip list`", "make it with `pip freeze`"),
    r"^dependencies: *$": ("an environment.yml", "give it a name that ends in .yml"),
    r"^\[(project|tool\.poetry)\] *$": ("a pyproject.toml", "give it that name"),
    r"^\[\[packages?\]\] *$": ("a lock file", "give it its own name: uv.lock, pylock.toml or poetry.lock"),
}


def refuse_by_name(path: Path) -> None:
    _refuse(path, [kind for pattern, kind in _BY_NAME.items() if re.fullmatch(pattern, path.name)])


def refuse_by_content(path: Path, text: str) -> None:
    _refuse(
        path,
        [kind for pattern, kind in _BY_CONTENT.items() if re.search(pattern, text[:10_000], re.MULTILINE)],
    )


def _refuse(path: Path, kinds: list[tuple[str, str]]) -> None:
    if kinds:
        raise UsageError(f"{path} is {kinds[0][0]}, not a requirements.txt", kinds[0][1])
