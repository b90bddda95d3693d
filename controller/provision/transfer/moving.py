"""`provision push` and `provision pull`: what the user's words mean on each side."""

import glob
import os
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from provision import records
from provision.config.place import Place, as_typed
from provision.config.settings import Settings
from provision.errors import BadInput, NotYet
from provision.fingerprint import fingerprint
from provision.jobs.tracker import Tracker
from provision.laptop import system
from provision.laptop.home import state_folder
from provision.layout import Layout
from provision.projects.registry import Registry
from provision.transfer.choices import Choices
from provision.transfer.copying import Copy, Tally
from provision.transfer.credentials import with_earlier_env_files
from provision.transfer.hazards import acts_by_itself
from provision.transfer.project_files import LITTER, left_out_of_push
from provision.transfer.project_folder import ProjectFolder
from provision.transfer.sides import Ferry, Side, open_ferry
from provision.wording import some

MAY_BE_SECRET = "what may hold secrets is sent only by name"
THIS_MACHINES = "version control, environments and pulled jobs are sent only by name"


@dataclass(frozen=True)
class Moved:
    cluster: str
    destination: str
    tally: Tally
    moved_bytes: int  # less than the files' size after a resume
    dry_run: bool

    def as_json(self) -> dict[str, Any]:
        head = {"cluster": self.cluster, "destination": self.destination, "dry_run": self.dry_run}
        return head | {"bytes": self.moved_bytes} | self.tally.as_json()


def push(tracker: Tracker, sources: Sequence[str], destination: str | None, choices: Choices) -> Moved:
    settings, tally = tracker.connector.settings, Tally()
    project = settings.checkout
    with ferry_for(tracker, destination or "", f"Pushing to {tracker.name}", choices.dry_run) as ferry:
        folder = _project_folder(
            tracker, ferry, choices.dry_run or _is_full_path(destination or ".", tracker)
        )
        own, here = folder.path, posixpath.normpath(f"{folder.path}/{project.subfolder}")
        into = destination and _on_cluster(ferry, tracker.name, destination, here)
        _refuse_merged_deletes(sources, choices)
        if not choices.dry_run:
            folder.unlock()
        for word in sources:
            source = Path(os.path.abspath(word))  # noqa: PTH100 - a link keeps its own name
            if into:
                target = _landing(ferry.here, word, source.as_posix(), ferry.there, into, len(sources))
            elif source.is_relative_to(project.folder):
                target = posixpath.normpath(f"{own}/{source.relative_to(project.folder).as_posix()}")
            else:
                target = f"{here}/{source.name}"
            # Their links lead to the data itself, which only naming one should write to.
            own_choices = _without(choices, _datasets_under(target, own, settings.project.datasets))
            own_choices, tally.agreed = _without_private(own_choices, source, target, settings, tally), {}
            Copy(ferry, folder.history, False, source.as_posix(), target, own_choices).run(tally)
            # Where every file was kept back, what is there did not come from this push.
            has_arrived = tally.agreed or not any(
                f"{path}/".startswith(f"{target}/") for path in tally.skipped
            )
            if f"{target}/".startswith(f"{own}/") and has_arrived and not choices.dry_run:
                shared = folder.note_pushed(target, tally.agreed)
                if unseen := sorted({*shared} & {*settings.project.outputs}):
                    tracker.dialogue.tell(
                        "note", f"Jobs will not see {some(unseen)}, since `outputs` lists it."
                    )
    return Moved(
        tracker.name, target if len(sources) == 1 else into or here, tally, ferry.moved_bytes, choices.dry_run
    )


def pull(tracker: Tracker, sources: Sequence[str], destination: str | None, choices: Choices) -> Moved:
    project, tally = tracker.connector.settings.checkout, Tally()
    variable = next((word for word in sources if word.startswith("$")), "")
    with ferry_for(tracker, variable, f"Pulling from {tracker.name}", choices.dry_run) as ferry:
        is_elsewhere = all(_is_full_path(word, tracker) for word in sources)
        folder = _project_folder(tracker, ferry, choices.dry_run or is_elsewhere)
        own, top = folder.path, project.folder.as_posix()
        datasets = tracker.connector.settings.project.datasets
        _refuse_merged_deletes(sources, choices)
        for word in sources:
            typed = as_typed(word.removeprefix(f"{tracker.name}:"))
            source = _on_cluster(ferry, tracker.name, word, f"{own}/{project.subfolder}").rstrip("/") or "/"
            if destination:
                into = local_path(destination)
                target = _landing(ferry.there, word, source, ferry.here, into, len(sources))
                if target != (into.rstrip("/") or "/"):
                    _check_name(posixpath.basename(source), typed)
            elif same_place := _place_in_project(project, typed, source, own):
                target = (project.folder / same_place).as_posix()
            else:
                target = local_path(posixpath.basename(as_typed(word).rstrip("/")))
            linked = _datasets_under(source, own, datasets)
            if linked:
                tracker.dialogue.tell("note", f"A data set is pulled only by its name: {some(linked)}.")
            kept = _datasets_under(target, top, datasets) if choices.delete else []
            with sole_writer(target):
                Copy(ferry, folder.history, True, source, target, _without(choices, [*linked, *kept])).run(
                    tally
                )
        if not choices.dry_run:
            folder.note_pulled(tally.agreed)
    place = target if len(sources) == 1 else local_path(destination or ".")
    return Moved(tracker.name, place, tally, ferry.moved_bytes, choices.dry_run)


def _is_full_path(word: str, tracker: Tracker) -> bool:
    return as_typed(word.removeprefix(f"{tracker.name}:")).startswith(("/", "~", "$"))


def _project_folder(tracker: Tracker, ferry: Ferry, only_looks: bool) -> ProjectFolder:
    settings = tracker.connector.settings
    layout = Layout(ferry.there.locate(settings.root))
    registry = Registry.read(settings, ferry.remote, layout)
    name = registry.name if only_looks else registry.claim(ferry.remote, layout, tracker.dialogue)
    return ProjectFolder(ferry, layout, settings, name)


def _without_private(
    choices: Choices, source: Path, target: str, settings: Settings, tally: Tally
) -> Choices:
    """History, this machine's environments and credentials go only where the command names them."""
    named = {name for pattern in choices.include for name in pattern.split("/")}
    left_out = []
    env_files = with_earlier_env_files(settings.checkout, settings.env_files)
    for path, is_secret in left_out_of_push(source, env_files) if source.is_dir() else ():
        name = path.relative_to(source).as_posix()
        if path.name not in named:
            left_out.append(name)
            if choices.takes(name, path.is_dir()):
                tally.skipped[f"{target}/{name}"] = MAY_BE_SECRET if is_secret else THIS_MACHINES
    litter = tuple(LITTER - named) if source.is_dir() else ()
    return _without(replace(choices, exclude=(*choices.exclude, *litter)), left_out)


@contextmanager
def ferry_for(
    tracker: Tracker, path: str, title: str, dry_run: bool, home: str | None = None
) -> Iterator[Ferry]:
    connector = tracker.connector
    remote = tracker.remote_at(home) if home else connector.to_transfer_host() or tracker.remote_at(None)
    with (
        tracker.dialogue.step(title),
        open_ferry(remote, connector.settings.root, tracker.dialogue, "$" in path, dry_run) as ferry,
    ):
        yield ferry


@contextmanager
def sole_writer(target: str) -> Iterator[None]:
    records.make_private_folder(folder := state_folder() / "pulling")
    lock = FileLock(folder / fingerprint(target))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise NotYet(f"another pull is writing {target}", "run this again when it has ended") from None
    try:
        yield
    finally:
        lock.release()


def local_path(word: str) -> str:
    return Path(os.path.abspath(word)).as_posix() + "/" * word.endswith(("/", os.sep))  # noqa: PTH100


def _datasets_under(folder: str, project_folder: str, datasets: Iterable[str]) -> list[str]:
    start = f"{folder.rstrip('/')}/"
    return [
        path.removeprefix(start)
        for name in datasets
        if (path := f"{project_folder}/{name}").startswith(start)
    ]


def _without(choices: Choices, names: list[str]) -> Choices:
    return replace(choices, exclude=(*choices.exclude, *(f"/{glob.escape(name)}" for name in names)))


def _place_in_project(project: Place, typed: str, source: str, own: str) -> str | None:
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
        raise BadInput(f"the cluster says that {typed} is called '{name}'", "write the path out")


def _refuse_merged_deletes(sources: Sequence[str], choices: Choices) -> None:
    names = [Path(word).name if not word.endswith(("/", os.sep)) else "" for word in sources]
    if choices.delete and names[1:] and ("" in names or len({*names}) < len(names)):
        raise BadInput(
            "with --delete, these sources would remove each other's files", "give each a folder of its own"
        )


def _on_cluster(ferry: Ferry, cluster: str, word: str, start: str) -> str:
    word = word.removeprefix(f"{cluster}:")
    path = posixpath.normpath(posixpath.join(start, ferry.there.locate(as_typed(word)) if word else "."))
    return path + "/" * (word.endswith("/") and path != "/")


def _landing(origin: Side, word: str, source: str, side: Side, destination: str, count: int) -> str:
    """As in rsync: `a` lands in the destination, and `a/` is its contents. One file may also get a new name."""
    folder = destination.rstrip("/") or "/"
    found, is_file = side.look([folder], follow=True)[0], origin.look([source], follow=True)[0].kind == "file"
    if is_file and count == 1 and found.kind != "folder" and not destination.endswith("/"):
        return folder
    if found.kind == "file":
        raise BadInput(f"{folder} on {side.name} is a file", "end with the folder that they are to go in")
    is_contents = not is_file and (word.endswith(("/", os.sep)) or Path(word).name in ("", ".."))
    return folder if is_contents else posixpath.join(folder, posixpath.basename(source))
