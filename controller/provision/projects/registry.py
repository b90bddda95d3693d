"""The name that a project has on a cluster: that of its folder there, its snapshots and its environment.

Claims are lines appended to one file. The first claim to a name owns it, and later ones can only join.
"""

import re
from dataclasses import asdict
from functools import cached_property
from pathlib import Path, PurePath

from provision.config.project_dir import ProjectDir
from provision.config.settings import Settings
from provision.core import records
from provision.core.errors import ProvisionError
from provision.core.fingerprint import fingerprint
from provision.core.frozen import frozen
from provision.core.layout import Layout
from provision.core.records import Record
from provision.core.safe_text import is_name, slug
from provision.core.ui import UI
from provision.projects import checkout
from provision.projects.checkout import Lineage
from provision.ssh.remote import Remote
from provision.ssh.script import quote, script

MAX_TRIES = 5  # each is lost only to another project that claims the same name at the same moment


@frozen
class Claim:
    name: str
    checkout: str
    folder: str  # on the laptop that made it
    lineage: Lineage | None
    joins: bool


def registry_query(settings: Settings, root: str) -> str:
    """Prints what `Registry` reads. `root` is a word of sh."""
    name = slug(settings.place.folder.name) if settings.place else ""
    return f"{script(__file__, 'registry.sh')}\nread_projects {root} {quote(name)}\n"


class Registry:
    def __init__(self, settings: Settings, sections: dict[str, str]) -> None:
        """A claim brings `sections` up to date, for whoever else reads them."""
        self._settings, self._sections = settings, sections
        self._name: str | None = None
        self._load(sections)

    @classmethod
    def read(cls, settings: Settings, remote: Remote, layout: Layout) -> "Registry":
        return cls(settings, remote.run(registry_query(settings, quote(layout.root))).each("project"))

    @property
    def name(self) -> str:
        """The one that it has, or would get."""
        self._name = self._name or self._choose()
        return self._name

    @property
    def names(self) -> set[str]:
        return {each.name for each in self._claims}

    @property
    def is_claimed(self) -> bool:
        return self._project.is_whole and self._own_claim() is not None

    def owns(self, job: Record) -> bool:
        """Whether a job was submitted from this project."""
        if name := job.get("project_name"):
            return bool(name == self.name)
        if job["project"] is None:  # a script on the cluster, or a session, which recorded only its folder
            return str(job["script_folder"]).endswith(f"/projects/{self.name}")
        # One from before there were claims goes with the folder that its project had then.
        is_named_alike = _has_letters(job["project"]) or job["project"] == self._project.folder.name
        return is_named_alike and self.name == slug(job["project"])

    def claim(self, remote: Remote, layout: Layout, ui: UI) -> str:
        marked, before = checkout.marked_id(self._project.folder), self._own_claim()
        own_id, folder = checkout.ensure_id(self._project), self._project.folder
        before = before or next((each for each in reversed(self._claims) if each.checkout == marked), None)
        for _ in range(MAX_TRIES):
            name, own = self.name, self._own_claim()
            # One that was made before the first commit is made again, for clones to find.
            if own and own.name == name and (own.lineage or not self._lineage):
                return name
            joins = any(each.name == name for each in self._claims)
            line = records.encode(asdict(Claim(name, own_id, str(folder), self._lineage, joins)))
            append = script(__file__, "claim.sh", FOLDER=f"{layout.root}/projects", LINE=line)
            query = registry_query(self._settings, quote(layout.root))
            self._load(remote.run(f"{append}\n{query}").check("record the project").each("project"))
            if before and before.name != name == self.name:
                other = checkout.folder_of(before.checkout) if before.checkout != own_id else None
                was = f"Its copy in {other} is the project" if other else "It was called"
                ui.tell(
                    "warning",
                    f"this folder is now the project {name}. {was} {before.name}, and the data and jobs stay"
                    f" with that name; to keep them, put `name: {before.name}` in provision.yaml",
                )
            elif not own and self.name == name:
                self._announce(layout, ui)
        raise ProvisionError(f"could not record the project in {layout.root}/projects", "run this again")

    def _load(self, sections: dict[str, str]) -> None:
        self._sections.update(sections)
        self._claims = _parse_claims(sections.get("claims", ""))
        self._name = None
        self._unclaimed = records.decode(sections.get("unclaimed", ""))
        self._folders = sections.get("folders", "").splitlines()

    @property
    def _project(self) -> ProjectDir:
        return self._settings.checkout

    @cached_property
    def _lineage(self) -> Lineage | None:
        return checkout.lineage_of(self._project.folder) if self._project.is_whole else None

    def _own_claim(self) -> Claim | None:
        own_id = checkout.known_id(self._project)
        return next((each for each in reversed(self._claims) if each.checkout == own_id), None)

    def _choose(self) -> str:
        if stated := self._settings.project.name:
            return stated
        if claim := self._own_claim() or self._claim_of_a_clone():
            return claim.name
        folder, taken = self._project.folder, self.names
        if (plain := slug(folder.name)) not in taken and self._may_take_unclaimed():
            return plain
        stem = plain if _has_letters(folder.name) else "project"
        names = [slug(f"{folder.parent.name}-{stem}")] * (stem == plain and _has_letters(folder.parent.name))
        names += [f"{stem[:50]}-{fingerprint([str(folder), n])[:6]}" for n in range(len(taken) + 2)]
        return next(name for name in names if name not in taken)

    def _claim_of_a_clone(self) -> Claim | None:
        """Two clones on one machine are two projects. Among several elsewhere, only the folders' names can tell."""
        in_use_here = {each.name for each in self._claims if checkout.folder_of(each.checkout)}
        elsewhere = [each for each in self._claims if each.name not in in_use_here]
        kin = [
            each
            for each in elsewhere
            if each.lineage and self._lineage and self._lineage.matches(each.lineage)
        ]
        for depth in range(4):
            tail = self._project.folder.parts[::-1][:depth]
            alike = [each for each in kin if _parts(each.folder)[::-1][:depth] == tail]
            if len({each.name for each in alike}) == 1:
                return alike[0]
        return None

    def _may_take_unclaimed(self) -> bool:
        """A folder from before there were claims stays with the project that last worked in it."""
        folder, origin = self._project.folder, self._unclaimed.get("origin")
        if not isinstance(origin, str):
            return _has_letters(folder.name) or slug(folder.name) in self._folders
        if origin == str(folder):
            return True
        if Path(origin).is_dir() or _parts(origin)[-1:] != (folder.name,):
            return False
        sent = [str(row[0]) for row in self._unclaimed.get("sent", [])] or [*self._unclaimed.get("code", {})]
        return 2 * sum((folder / name).exists() for name in sent) >= len(sent)

    def _announce(self, layout: Layout, ui: UI) -> None:
        folder_name = self._project.folder.name
        plain = slug(folder_name)
        first = next(each for each in self._claims if each.name == self.name)
        if first.checkout != checkout.known_id(self._project):
            ui.tell(
                "note",
                f"This is the project {self.name}, first used from {first.folder}."
                " If it is another, give it a `name:` of its own in provision.yaml.",
            )
        elif self.name != plain and _has_letters(folder_name) and not self._settings.project.name:
            owner = next((each.folder for each in self._claims if each.name == plain), None)
            ui.tell(
                "note",
                f"{layout.project(plain)} belongs to {owner or self._unclaimed.get('origin')}, so this project is"
                f" called {self.name} there. If they are one project, put `name: {plain}` in provision.yaml.",
            )


def _parse_claims(text: str) -> list[Claim]:
    claims: list[Claim] = []
    for record in map(records.decode, text.splitlines()):
        try:
            record["lineage"] = record["lineage"] and Lineage(**record["lineage"])
            claim = Claim(**record)
        except (KeyError, TypeError):
            continue
        is_plain = all(isinstance(each, str) for each in (claim.name, claim.checkout, claim.folder))
        owners = {each.checkout for each in claims if each.name == claim.name}
        if is_plain and is_name(claim.name) and (claim.joins or not owners or claim.checkout in owners):
            claims.append(claim)
    return claims


def _has_letters(name: str) -> bool:
    return bool(re.search(r"[A-Za-z0-9]", name))


def _parts(path: str) -> tuple[str, ...]:
    """The laptop that wrote it may run another system."""
    return PurePath(path.replace("\\", "/")).parts
