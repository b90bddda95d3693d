"""What a job runs: a command, or a batch script from the laptop or the cluster."""

import base64
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from provision.config.place import as_typed
from provision.config.text_file import MAX_BYTES, read_bytes
from provision.errors import BadInput
from provision.remote.base import Remote
from provision.remote.script import script
from provision.schedulers.sbatch_options import Options
from provision.schedulers.sbatch_script import (
    CONTAINER_OPTIONS,
    STARTS_CONTAINER,
    BatchScript,
    read_batch_script,
)
from provision.submitting.request import Request

_PASS_THROUGH = (
    "python",
    "python3",
    "torchrun",
    "accelerate",
    "deepspeed",
    "srun",
    "bash",
    "sh",
    "uv",
    "env",
)


@dataclass(frozen=True)
class Program:
    words: list[str]  # the command, or the script's arguments
    batch: BatchScript | None = None
    folder: str | None = None  # of a script that is on the cluster, and runs where it is
    # For the job's folder; a word that names one means it.
    files: dict[str, str] = field(default_factory=dict)
    label: str | None = None  # shown in place of the words

    @property
    def name(self) -> str:
        if self.batch:
            return PurePosixPath(self.batch.name).stem
        files = [word for word in self.words if re.fullmatch(r"[\w./-]+\.(py|sh)", word)]
        modules = [word for flag, word in zip(self.words, self.words[1:], strict=False) if flag == "-m"]
        if modules and not files and re.fullmatch(r"[\w.]+", modules[0]):
            return modules[0]
        return PurePosixPath([*files, *self.words][0]).stem or "job"

    @property
    def typed(self) -> str:
        return self.label or shlex.join([self.batch.name, *self.words] if self.batch else self.words)

    @property
    def starts_own_tasks(self) -> bool:
        return bool(self.batch) or PurePosixPath(self.words[0]).name in ("srun", "mpirun", "mpiexec")

    @property
    def makes_steps(self) -> bool:
        """Then a step of ours might hold its own up."""
        return bool(
            re.search(r"\b(srun|mpirun|mpiexec)\b", self.batch.commands if self.batch else self.typed)
        )

    def brings_environment(self, flags: Options) -> bool:
        if CONTAINER_OPTIONS & {*flags, *(self.batch.options if self.batch else ())}:
            return True
        if self.batch:
            return self.batch.activates_environment
        return PurePosixPath(self.words[0]).name != "python" and bool(STARTS_CONTAINER.search(self.typed))


def find_program(request: Request, remote: Remote) -> Program:
    if not request.script:
        return Program(runnable(request.command))
    path = Path(request.script)
    if path.is_file():
        name, content, folder = path.as_posix(), read_bytes(path), None
    else:
        name = request.script
        content, folder = _read_from_cluster(name, remote)
    if path.suffix == ".py" and b"#SBATCH" not in content and not folder:
        return Program(["python", name, *request.command])
    batch = read_batch_script(content, name)
    if path.suffix == ".py" and not re.search(rb"(?m)^\s*#!", content):
        batch.shebang = "#!/usr/bin/env python"
    if request.launcher:
        raise BadInput("--launcher is for a command", "a script starts its own processes")
    return Program(request.command, batch, folder)


def runnable(words: list[str]) -> list[str]:
    if not words or not words[0]:
        raise BadInput("there is nothing to run", "give a script, or a command after --")
    if re.match(r"[A-Za-z_]\w*=", words[0]) and len(words) > 1:
        return ["env", *words]
    if len(words) == 1 and len(words[0].split()) > 1 and not Path(words[0]).exists():
        raise BadInput(
            "the whole command is one quoted word, and no shell will split it",
            f"leave out the quotes, or write: -- bash -c {shlex.quote(words[0][:80])}",
        )
    return ["python", *words] if words[0].endswith(".py") and not words[0].startswith("./") else words


def _read_from_cluster(name: str, remote: Remote) -> tuple[bytes, str]:
    for path in dict.fromkeys([name, as_typed(name)]):
        output = remote.run(script(__file__, "find_script.sh", SCRIPT=path, LIMIT=MAX_BYTES + 1))
        if folder := output.section("folder"):
            return base64.b64decode(output.section("content")), folder
    hint = "put a command after --" if name in _PASS_THROUGH else "check its name; a command goes after --"
    raise BadInput(f"there is no script '{name}', here or on {remote.name}", hint)
