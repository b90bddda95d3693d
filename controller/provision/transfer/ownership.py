"""Who owns each file in a project's folder on the cluster.

Code is what the record lists: a copy of a laptop's file, which goes when that does. All else is data, which only
the user removes. Jobs see the data that the shared list names.
"""

import posixpath
from collections.abc import Collection, Iterable

from provision.config.settings import Settings
from provision.core import records
from provision.core.layout import Layout
from provision.core.records import Record
from provision.ssh.helpers.tree import Entry
from provision.transfer.fingerprints import digest_of
from provision.transfer.history import FileVersion, History, Pair
from provision.transfer.project_files import ProjectFiles
from provision.transfer.sides import Side

_SOURCE_ENDINGS = tuple(
    f".{ending}"
    for ending in "py pyi pyx ipynb sh bash sbatch slurm c cc cpp cu cuh h hpp so yaml yml toml cfg ini gin md".split()  # noqa: SIM905
)


def is_source(name: str) -> bool:
    return name.lower().endswith(_SOURCE_ENDINGS)


def folders_above(name: str) -> Iterable[str]:
    while name := posixpath.dirname(name):
        yield name


def is_under(name: str, tops: Collection[str]) -> bool:
    return name in tops or any(folder in tops for folder in folders_above(name))


def code_among(names: list[str], files: ProjectFiles, is_named: bool) -> set[str]:
    """Of one pushed file or folder. Only source files can be code, or what git tracks if `.` was pushed.

    A wrong guess loses nothing: pushed code that leaves the laptop is set aside, not deleted.
    """
    own = {*names} & files.name_set
    sources = {*filter(is_source, own)}
    is_package = any(posixpath.basename(name) == "__init__.py" for name in sources)
    code = sources if is_package or 2 * len(sources) > len(own) else set()
    return code if is_named else code | (own & files.tracked)


def topmost_without(code: set[str], names: Iterable[str], top: str) -> set[str]:
    """The fewest paths, at or under `top`, that hold all these files and none of the code."""
    mixed = {folder for name in code for folder in folders_above(name)}
    return {
        [name, *(each for each in folders_above(name) if each not in mixed and len(each) >= len(top))][-1]
        for name in names
        if name not in code
    }


class Ownership:
    def __init__(self, there: Side, layout: Layout, project: str) -> None:
        self._there, self.folder = there, layout.project(project)
        self._files = [layout.project_note(project, kind) for kind in ("record", "shared")]
        self.reload()

    def reload(self) -> None:
        self._texts = self._there.each("read", self._files)
        self.shared = {name for name in self._texts[1].split("\n") if name}
        self.notes: Record = records.decode(self._texts[0])  # whatever else is kept about the folder
        self.code = {name: FileVersion(*row) for name, row in self.notes.pop("code", {}).items()}
        self.programs: set[str] = {*self.notes.pop("programs", [])}
        self.set_aside: set[str] = {*self.notes.pop("set_aside", [])}  # in place of deleting them
        self.former_code: dict[str, FileVersion] = {}
        self._migrate([Entry(*row) for row in self.notes.pop("sent", [])])

    def save(self) -> None:
        lists = {name: sorted(getattr(self, name) & self.code.keys()) for name in ("programs", "set_aside")}
        texts = [
            records.encode(self.notes | lists | {"code": self.code}),
            "".join(f"{name}\n" for name in sorted(self.shared) if "\n" not in name),
        ]
        # The shared list goes first: a file that is in both is safe, and one in neither is hidden from jobs.
        files = zip(self._files, self._texts, texts, strict=True)
        changed = [[path, new] for path, old, new in files if new != old]
        self._there.do("write", changed[::-1])
        self._texts = texts

    def _migrate(self, sent: list[Entry]) -> None:
        """A record with `sent` does not say which of those files were pushed or pulled, so none is ever deleted."""
        for entry in sent:
            digest = digest_of(entry.detail) if entry.kind == "link" else ""
            version = FileVersion(entry.size, entry.mtime_ns, digest)
            if is_under(entry.name, self.shared) and not is_source(entry.name):
                self.former_code[entry.name] = version
            else:
                self.code[entry.name] = version
                self.set_aside.add(entry.name)
        self.shared -= self.code.keys()


class ProjectHistory(History):
    """For code the cluster's record counts, since another laptop may have sent its own since this one did."""

    def __init__(self, settings: Settings, ownership: Ownership) -> None:
        super().__init__(settings)
        self._ownership = ownership

    def name_of(self, pair: Pair) -> str | None:
        """If both paths are the same place in the project."""
        name = pair[0].removeprefix(self._top)
        return name if pair == self.pair_of(name) else None

    def pair_of(self, name: str) -> Pair:
        return self._top + name, f"{self._ownership.folder}/{name}"

    def is_code(self, pair: Pair) -> bool:
        return self.name_of(pair) in self._ownership.code

    def agreed(self, pairs: list[Pair]) -> list[FileVersion | None]:
        names = [self.name_of(pair) or "" for pair in pairs]
        return [
            self._ownership.code.get(name) or own or self._ownership.former_code.get(name)
            for name, own in zip(names, super().agreed(pairs), strict=True)
        ]

    def keep_former_code(self) -> None:
        """Before a migrated record is saved without it."""
        pairs = [*map(self.pair_of, self._ownership.former_code)]
        agreed = zip(pairs, self.agreed(pairs), strict=True)
        self.record({pair: version for pair, version in agreed if version})
