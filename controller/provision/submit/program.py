"""What a job runs: a command, or a batch script from the laptop or the cluster."""

import base64
import re
import shlex
from dataclasses import field, replace
from pathlib import Path, PurePosixPath

from provision.cluster.cluster import Cluster
from provision.config.project_dir import as_typed
from provision.config.schema import Env
from provision.config.text_file import MAX_BYTES, is_file, path_from, read_bytes
from provision.core.errors import UsageError
from provision.core.frozen import frozen
from provision.core.jobs import Resources
from provision.schedulers import syntax
from provision.schedulers.batch_script import STARTS_CONTAINER, BatchScript
from provision.ssh.remote import Remote
from provision.ssh.script import script
from provision.submit.edited_data import with_edited_data
from provision.submit.request import Request
from provision.transfer.credentials import with_earlier_env_files
from provision.transfer.project_files import read_project
from provision.transfer.snapshot import Snapshot

_COMMANDS = r"python3?|torchrun|accelerate|deepspeed|bash|sh|uv|env"


@frozen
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
        return bool(self.batch) or PurePosixPath(self.words[0]).name in syntax.TASK_LAUNCHERS

    @property
    def makes_steps(self) -> bool:
        """Then a step of ours might hold its own up."""
        return bool(
            re.search(
                rf"\b({'|'.join(syntax.TASK_LAUNCHERS)})\b", self.batch.commands if self.batch else self.typed
            )
        )

    @property
    def calls_scheduler(self) -> bool:
        """Or its modules. Neither is to be had in a container."""
        text = self.batch.commands if self.batch else self.words[0]
        return bool(re.search(rf"(?<![\w.-])({'|'.join(syntax.HOST_COMMANDS)})(?![\w.=-])", text)) and not (
            self.batch and not self.batch.is_shell
        )

    def brings_environment(self, asked: Resources, env: Env) -> bool:
        if syntax.names_container(asked.extra, self.batch) or (
            self.batch and STARTS_CONTAINER.search(self.batch.commands)
        ):
            return True
        if self.batch:  # it may be the image's environment that it activates
            batch = _without_uv(self.batch) if env.requirements or env.packages else self.batch
            return not env.container and batch.activates_environment
        return PurePosixPath(self.words[0]).name != "python" and bool(STARTS_CONTAINER.search(self.typed))


def _without_uv(batch: BatchScript) -> BatchScript:
    """`uv run` is led to our environment, and so is the .venv that `uv sync` leaves."""
    body = re.sub(r"\buv run\b", "", batch.body)
    if re.search(r"(?<![\w/.-])uv (-\S+ )*sync\b", batch.commands):
        body = re.sub(r"""(\.venv|\$\{?UV_PROJECT_ENVIRONMENT\}?"?)/bin/activate\b""", "", body)
    return replace(batch, body=body)


def has_own_environment(request: Request, workdir: Path) -> bool:
    """As far as can be told before logging in. A script on the cluster runs none of this project's code."""
    if not request.script:
        return Program(request.command or ["true"]).brings_environment(request.resources, Env())
    if not is_file(path := path_from(workdir, request.script)):
        return True
    batch = BatchScript(path.name, body=read_bytes(path).decode(errors="replace"))
    return path.suffix != ".py" and Program([], batch).brings_environment(
        request.resources, Env(packages=["."])
    )


def find_program(request: Request, cluster: Cluster) -> Program:
    if not request.script:
        return Program(runnable(request.command, cluster.settings.workdir))
    path = path_from(cluster.settings.workdir, request.script)
    if is_file(path):
        name, content, folder = Path(request.script).as_posix(), read_bytes(path), None
    else:
        name = request.script
        content, folder = _read_from_cluster(name, cluster.remote)
    if path.suffix == ".py" and b"#SBATCH" not in content and not (syntax.directive_in(content) or folder):
        return Program(["python", name, *request.command])
    batch = cluster.scheduler.read_script(content, name)
    if path.suffix == ".py" and not re.search(rb"(?m)^\s*#!", content):
        batch.shebang = "#!/usr/bin/env python"
    if request.launcher:
        raise UsageError("--launcher is for a command", "a script starts its own processes")
    return Program(request.command, batch, folder)


def runnable(words: list[str], workdir: Path) -> list[str]:
    if not words or not words[0]:
        raise UsageError("there is nothing to run", "give a script, or a command after --")
    if re.match(r"[A-Za-z_]\w*=", words[0]) and len(words) > 1:
        return ["env", *words]
    if len(words) == 1 and len(words[0].split()) > 1 and not is_file(workdir / words[0]):
        raise UsageError(
            "the whole command is one quoted word, and no shell will split it",
            f"leave out the quotes, or write: -- bash -c {shlex.quote(words[0][:80])}",
        )
    return ["python", *words] if words[0].endswith(".py") and not words[0].startswith("./") else words


def _read_from_cluster(name: str, remote: Remote) -> tuple[bytes, str]:
    for path in dict.fromkeys([name, as_typed(name)]):
        output = remote.run(script(__file__, "find_script.sh", SCRIPT=path, LIMIT=MAX_BYTES + 1))
        if folder := output.section("folder"):
            return base64.b64decode(output.section("content")), folder
    hint = (
        "put a command after --"
        if re.fullmatch(_COMMANDS, name) or name in syntax.TASK_LAUNCHERS
        else "check its name; a command goes after --"
    )
    raise UsageError(f"there is no script '{name}', here or on {remote.name}", hint)


def snapshot_for(cluster: Cluster, request: Request, program: Program, project_name: str) -> Snapshot | None:
    if program.folder:
        return None
    return take_snapshot(
        cluster, request, project_name, [request.script or "", *program.words], is_for_job=True
    )


def take_snapshot(
    cluster: Cluster, request: Request, project_name: str, words: list[str], is_for_job: bool
) -> Snapshot:
    settings = cluster.settings
    datasets, env_files = (*settings.project.datasets,), request.all_env_files(settings)
    image, top = settings.local_image, settings.checkout.folder
    apart = [image.relative_to(top).as_posix()] if image and image.is_relative_to(top) else []
    files = read_project(
        settings.checkout, words, [*datasets, *apart], with_earlier_env_files(settings.checkout, env_files)
    )
    files = with_edited_data(cluster, project_name, files, is_for_job)
    for note in files.notes(env_files):
        cluster.ui.tell("note", note)
    return Snapshot(files, project_name, datasets)
