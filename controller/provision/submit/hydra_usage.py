"""What a command and the project's files say of Hydra: whether it is used, and whether for a multirun."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import islice, pairwise
from pathlib import Path

from provision.config.text_file import path_from
from provision.jobs import sweep
from provision.submit.request import Request

MAX_READ_BYTES, MAX_FOLDERS, MAX_COMMANDS = 256 << 10, 300, 20
_MAIN = re.compile(r"(?m)^[^#\n]*\bhydra\.main\b|^\s*from hydra import .*\bmain\b|^\s*@hydra_runner\b")
_OVERRIDE = re.compile(rf"({sweep.NAME})=(.*)", re.ASCII | re.DOTALL)
_MULTIRUN_MODE = re.compile(r"""(?m)^[^#\n]{0,200}\bmode:\s*["']?MULTIRUN""")
CONFIG_NAME = re.compile(r"""config_name\s*=\s*["'](?:.*?/)?([\w-]+)""")
_NOT_CONFIGS = {"outputs", "multirun", "logs", "data", "wandb", "node_modules", "site-packages"}


def is_hydra_program(request: Request, workdir: Path) -> bool:
    if any(key[0] == "+" or "/" in key for key in map(sweep.key_of, request.sweep)):
        return True
    return bool(_MAIN.search(program_text(request, workdir)))


def asks_for_multirun(request: Request) -> bool:
    """Python's own -m comes before the program."""
    words = request.command[_first_argument(request.command) :]
    return not {"-m", "--multirun", "hydra.mode=MULTIRUN"}.isdisjoint(words)


def other_multirun(request: Request, workdir: Path) -> str | None:
    """The script or configuration that asks for one, where the command line does not."""
    texts = _shell_scripts(request, workdir)
    texts["the command"] = "\n".join(
        text for flag, text in pairwise(request.command) if flag in ("-c", "-lc")
    )
    calls = [(name, words) for name, text in texts.items() for words in _python_commands(text)]
    configs = cache(lambda: [*config_files(workdir)])
    for name, words in [*calls[:MAX_COMMANDS], ("the command", request.command)]:
        call = Request(words)
        if "hydra.mode=RUN" in words or not is_hydra_program(call, workdir):
            continue
        if asks_for_multirun(call):
            return name
        chosen = _chosen_configs(call, workdir)
        for path in configs():
            if {path.stem, f"{path.parent.name}/{path.stem}"} & chosen and _MULTIRUN_MODE.search(
                read_start(path)
            ):
                return path.name
    return None


def _python_commands(script: str) -> Iterator[list[str]]:
    """Roughly: enough to tell whose flag a -m is."""
    plain = re.sub(r"""(?m)(^|\s)#.*|["']|\$\{?PWD\}?/""", "", script)
    return (
        each.split() for each in re.split(r"[;&|\n]", plain) if re.search(r"python|torchrun|\.py\b", each)
    )


def _chosen_configs(request: Request, workdir: Path) -> set[str]:
    """The primary one's name, and `group/name` for each override."""
    words = request.command
    primary = [name for flag, name in pairwise(words) if flag in ("-cn", "--config-name")]
    primary += [word.partition("=")[2] for word in words if word.startswith(("-cn=", "--config-name="))]
    names = {Path(name).stem for name in primary or CONFIG_NAME.findall(program_text(request, workdir))}
    return names | {f"{found[1].lstrip('+').rpartition('/')[2]}/{found[2]}" for _, found in overrides(words)}


def overrides(words: list[str]) -> Iterator[tuple[int, re.Match[str]]]:
    for at in range(_first_argument(words), len(words)):
        if override := _OVERRIDE.fullmatch(words[at]):
            yield at, override


def _first_argument(words: list[str]) -> int:
    """0 for a script's arguments, among which the program does not stand."""
    for at, word in enumerate(words):
        is_module = at > 1 and words[at - 1] == "-m" and not word.startswith(("-", "torch.distributed"))
        if "=" not in word and (word.endswith(".py") or is_module):
            return at + 1
    return 0


def _shell_scripts(request: Request, workdir: Path) -> dict[str, str]:
    """By name, with continued lines joined."""
    names = [request.script] if request.script else [word for word in request.command if word.endswith(".sh")]
    return {name: read_start(path_from(workdir, name)).replace("\\\n", " ") for name in names}


def program_text(request: Request, workdir: Path) -> str:
    """The Python files that the command's arguments reach, directly or through a shell script's `$@`."""
    words = [request.script] if request.script else request.command
    for lines in map(str.splitlines, _shell_scripts(request, workdir).values()):
        words = [*words, *(word for line in lines if re.search(r"\$\{?[@*]", line) for word in line.split())]
    names = [word for word in words if word.endswith(".py") and "=" not in word]
    modules = [word.replace(".", "/") for flag, word in pairwise(words) if flag == "-m" and "=" not in word]
    names += [
        f"{top}{each}{end}" for each in modules for top in ("", "src/") for end in (".py", "/__main__.py")
    ]
    return "\n".join(read_start(path_from(workdir, name)) for name in names)


def config_files(workdir: Path) -> Iterator[Path]:
    for folder, inner, files in islice(os.walk(workdir), MAX_FOLDERS):
        searched = (name for name in inner if name[0] != "." and name not in _NOT_CONFIGS)
        inner[:] = sorted(searched, key=lambda name: "conf" not in name)
        yield from (Path(folder, name) for name in files if name.endswith((".yaml", ".yml")))


def read_start(path: Path) -> str:
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(MAX_READ_BYTES).decode(errors="replace")
    return ""
