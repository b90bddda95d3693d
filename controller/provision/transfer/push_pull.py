"""`provision push` and `provision pull`: what the user's words mean on each side."""

import glob
import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from provision.config.project_dir import ProjectDir, as_typed
from provision.config.settings import Settings
from provision.config.text_file import path_from
from provision.core import records
from provision.core.errors import ProvisionError, TemporaryError, UsageError
from provision.core.fingerprint import fingerprint
from provision.core.formatting import counted, some
from provision.core.frozen import frozen
from provision.core.home import state_folder
from provision.core.layout import Layout
from provision.core.platform import system
from provision.core.safe_text import command_to_paste
from provision.jobs.tracker import Tracker
from provision.projects.registry import Registry
from provision.transfer.credentials import with_earlier_env_files
from provision.transfer.hazards import acts_by_itself
from provision.transfer.options import TransferOptions
from provision.transfer.project_files import LITTER, left_out_of_push
from provision.transfer.project_folder import ProjectFolder
from provision.transfer.sides import Side, Transfer, open_transfer
from provision.transfer.sync import Sync, TransferStats

MAY_BE_SECRET = "what may hold secrets is sent only by name"
THIS_MACHINES = "version control, environments and pulled jobs are sent only by name"
_OFFLINE_RUN = re.compile(r"(.*/offline-run-\d{8}_\d{6}-[^/]+)/run-[^/]+\.wandb")


@frozen
class TransferResult:
    cluster: str
    destination: str
    stats: TransferStats
    moved_bytes: int  # less than the files' size after a resume
    dry_run: bool
    is_pull: bool = True

    @property
    def copied(self) -> list[str]:
        return self.stats.copied

    @property
    def error(self) -> ProvisionError | None:
        if failed := self.stats.failed:
            path, problem = next(iter(failed.items()))
            cause = f"{counted(len(failed), 'file')} could not be copied: {path}: {problem}"
            return ProvisionError(cause, "put that right and run this again: the rest is not sent twice")
        names = [path.removeprefix(f"{self.destination}/") for path in self.stats.conflicts]
        hint = "to compare, pull the cluster's version under another name; --overwrite replaces the destination's"
        return ProvisionError(f"conflict in {some(names)}: both versions are kept", hint) if names else None

    @property
    def wandb_sync(self) -> str | None:
        """The command that uploads the offline runs that were pulled. It joins a requeued run's parts."""
        paths = (local for local, _ in self.stats.agreed) if self.is_pull and not self.dry_run else ()
        runs = sorted({found[1] for path in paths if (found := _OFFLINE_RUN.fullmatch(path))})
        return command_to_paste(["wandb", "sync", *runs]) if runs else None

    def checked(self, check: bool) -> "TransferResult":
        if check and self.error:
            raise self.error
        return self

    def as_json(self) -> dict[str, Any]:
        head = {"cluster": self.cluster, "destination": self.destination, "dry_run": self.dry_run}
        return head | {"bytes": self.moved_bytes, "wandb_sync": self.wandb_sync} | self.stats.as_json()


def push(
    tracker: Tracker, sources: Sequence[str], destination: str | None, options: TransferOptions
) -> TransferResult:
    settings, stats = tracker.connector.settings, TransferStats()
    project = settings.checkout
    with transfer_for(tracker, destination or "", f"Pushing to {tracker.name}", options.dry_run) as transfer:
        is_elsewhere = _is_full_path(destination or ".", tracker)
        folder = _project_folder(tracker, transfer, options.dry_run or is_elsewhere)
        own, here = folder.path, posixpath.normpath(f"{folder.path}/{project.subfolder}")
        into = destination and _on_cluster(transfer, tracker.name, destination, here)
        _refuse_merged_deletes(sources, options)
        for word in sources:
            source = Path(local_path(settings, word))
            if into:
                target = _landing(transfer.here, word, source.as_posix(), transfer.there, into, len(sources))
            elif source.is_relative_to(project.folder):
                target = posixpath.normpath(f"{own}/{source.relative_to(project.folder).as_posix()}")
            else:
                target = f"{here}/{source.name}"
            # Their links lead to the data itself, which only naming one should write to.
            own_options = _without(options, _datasets_under(target, own, settings.project.datasets))
            own_options, stats.agreed = _without_private(own_options, source, target, settings, stats), {}
            with ExitStack() as locks:
                if not options.dry_run:
                    locks.enter_context(folder.locks.kept_around(target, stats))
                Sync(transfer, folder.history, False, source.as_posix(), target, own_options).run(stats)
            # Where every file was kept back, what is there did not come from this push.
            is_kept_back = any(f"{path}/".startswith(f"{target}/") for path in stats.skipped)
            has_arrived = stats.agreed or not is_kept_back
            if f"{target}/".startswith(f"{own}/") and has_arrived and not options.dry_run:
                shared = folder.note_pushed(target, stats.agreed)
                if unseen := sorted({*shared} & {*settings.project.outputs}):
                    tracker.ui.tell("note", f"Jobs will not see {some(unseen)}, since `outputs` lists it.")
    place = target if len(sources) == 1 else into or here
    return TransferResult(tracker.name, place, stats, transfer.moved_bytes, options.dry_run, is_pull=False)


def pull(
    tracker: Tracker, sources: Sequence[str], destination: str | None, options: TransferOptions
) -> TransferResult:
    settings, stats = tracker.connector.settings, TransferStats()
    project = settings.checkout
    variable = next((word for word in sources if word.startswith("$")), "")
    with transfer_for(tracker, variable, f"Pulling from {tracker.name}", options.dry_run) as transfer:
        is_elsewhere = all(_is_full_path(word, tracker) for word in sources)
        folder = _project_folder(tracker, transfer, options.dry_run or is_elsewhere)
        own, top, datasets = folder.path, project.folder.as_posix(), settings.project.datasets
        _refuse_merged_deletes(sources, options)
        for word in sources:
            typed = as_typed(word.removeprefix(f"{tracker.name}:"))
            source = _on_cluster(transfer, tracker.name, word, f"{own}/{project.subfolder}")
            source = source.rstrip("/") or "/"
            if destination:
                into = local_path(settings, destination)
                target = _landing(transfer.there, word, source, transfer.here, into, len(sources))
                if target != (into.rstrip("/") or "/"):
                    _check_name(posixpath.basename(source), typed)
            elif same_place := _place_in_project(project, typed, source, own):
                target = (project.folder / same_place).as_posix()
            else:
                target = local_path(settings, posixpath.basename(as_typed(word).rstrip("/")))
            linked = _datasets_under(source, own, datasets)
            if linked:
                tracker.ui.tell("note", f"A data set is pulled only by its name: {some(linked)}.")
            kept = _datasets_under(target, top, datasets) if options.delete else []
            own_options = _without(options, [*linked, *kept])
            with sole_writer(target):
                Sync(transfer, folder.history, True, source, target, own_options).run(stats)
        if not options.dry_run:
            folder.note_pulled(stats.agreed)
    place = target if len(sources) == 1 else local_path(settings, destination or ".")
    return TransferResult(tracker.name, place, stats, transfer.moved_bytes, options.dry_run)


def _is_full_path(word: str, tracker: Tracker) -> bool:
    return as_typed(word.removeprefix(f"{tracker.name}:")).startswith(("/", "~", "$"))


def _project_folder(tracker: Tracker, transfer: Transfer, only_looks: bool) -> ProjectFolder:
    settings = tracker.connector.settings
    layout = Layout(transfer.there.locate(settings.root))
    registry = Registry.read(settings, transfer.remote, layout)
    name = registry.name if only_looks else registry.claim(transfer.remote, layout, tracker.ui)
    return ProjectFolder(transfer, layout, settings, name)


def _without_private(
    options: TransferOptions, source: Path, target: str, settings: Settings, stats: TransferStats
) -> TransferOptions:
    """History, this machine's environments and credentials go only where the command names them."""
    named = {name for pattern in options.include for name in pattern.split("/")}
    left_out = []
    env_files = with_earlier_env_files(settings.checkout, settings.env_files)
    for path, is_secret in left_out_of_push(source, env_files) if source.is_dir() else ():
        name = path.relative_to(source).as_posix()
        if path.name not in named:
            left_out.append(name)
            if options.takes(name, path.is_dir()):
                stats.skipped[f"{target}/{name}"] = MAY_BE_SECRET if is_secret else THIS_MACHINES
    litter = tuple(LITTER - named) if source.is_dir() else ()
    return _without(replace(options, exclude=(*options.exclude, *litter)), left_out)


@contextmanager
def transfer_for(
    tracker: Tracker, path: str, title: str, dry_run: bool, home: str | None = None
) -> Iterator[Transfer]:
    connector, ui = tracker.connector, tracker.ui
    remote = tracker.remote_at(home) if home else connector.to_transfer_host() or tracker.remote_at(None)
    with ui.step(title), open_transfer(remote, connector.settings.root, ui, "$" in path, dry_run) as transfer:
        yield transfer


@contextmanager
def sole_writer(target: str) -> Iterator[None]:
    records.make_private_folder(folder := state_folder() / "pulling")
    try:
        held = FileLock(folder / fingerprint(target)).acquire(blocking=False)
    except Timeout:
        cause = f"another pull is writing {target}"
        raise TemporaryError(cause, "run this again when it has ended") from None
    with held:
        yield


def local_path(settings: Settings, word: str) -> str:
    path = os.path.abspath(path_from(settings.workdir, word))  # noqa: PTH100 - a link keeps its own name
    return Path(path).as_posix() + "/" * word.endswith(("/", os.sep))


def _datasets_under(folder: str, project_folder: str, datasets: Iterable[str]) -> list[str]:
    start, paths = f"{folder.rstrip('/')}/", [f"{project_folder}/{name}" for name in datasets]
    return [path.removeprefix(start) for path in paths if path.startswith(start)]


def _without(options: TransferOptions, names: list[str]) -> TransferOptions:
    return replace(options, exclude=(*options.exclude, *(f"/{glob.escape(name)}" for name in names)))


def _place_in_project(project: ProjectDir, typed: str, source: str, own: str) -> str | None:
    """Only where the user's words spell it out: `source` and `own` are the cluster's answers."""
    if not f"{source}/".startswith(f"{own}/"):
        return None
    place, ending = source.removeprefix(own).strip("/") or ".", f"/projects/{posixpath.basename(own)}"
    spelt = posixpath.normpath(posixpath.join(ending, project.subfolder, typed))
    is_spelt = ".." not in place.split("/") and spelt.endswith(posixpath.normpath(f"{ending}/{place}"))
    return place if is_spelt else None


def _check_name(name: str, typed: str) -> None:
    """The last name of `$DATA` or `~` is the cluster's to say."""
    is_plain = system.is_file_name(name) and not name.startswith(".") and not acts_by_itself(name)
    if name != posixpath.basename(posixpath.normpath(typed)) and not is_plain:
        raise UsageError(f"the cluster says that {typed} is called '{name}'", "write the path out")


def _refuse_merged_deletes(sources: Sequence[str], options: TransferOptions) -> None:
    names = [Path(word).name if not word.endswith(("/", os.sep)) else "" for word in sources]
    if options.delete and names[1:] and ("" in names or len({*names}) < len(names)):
        cause = "with --delete, these sources would remove each other's files"
        raise UsageError(cause, "give each a folder of its own")


def _on_cluster(transfer: Transfer, cluster: str, word: str, start: str) -> str:
    word = word.removeprefix(f"{cluster}:")
    path = posixpath.normpath(posixpath.join(start, transfer.there.locate(as_typed(word)) if word else "."))
    return path + "/" * (word.endswith("/") and path != "/")


def _landing(origin: Side, word: str, source: str, side: Side, destination: str, count: int) -> str:
    """As in rsync: `a` lands in the destination, and `a/` is its contents. One file may also get a new name."""
    folder = destination.rstrip("/") or "/"
    found, is_file = side.look([folder], follow=True)[0], origin.look([source], follow=True)[0].kind == "file"
    if is_file and count == 1 and found.kind != "folder" and not destination.endswith("/"):
        return folder
    if found.kind == "file":
        raise UsageError(f"{folder} on {side.name} is a file", "end with the folder that they are to go in")
    is_contents = not is_file and (word.endswith(("/", os.sep)) or Path(word).name in ("", ".."))
    return folder if is_contents else posixpath.join(folder, posixpath.basename(source))
