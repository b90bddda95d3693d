"""The laptop's record of each job that may still move: its clusters as they were at submit, and the step under way."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Literal

from provision.config.project_dir import ProjectDir
from provision.config.schema import Playbook, Project
from provision.config.settings import Settings
from provision.core import records
from provision.core.frozen import frozen
from provision.core.home import state_folder
from provision.core.records import Record

Step = Literal["hold", "submit", "give up", "admit", "close"]


@dataclass
class Candidate:
    name: str
    keys: Record  # of its settings
    routes: Record = field(default_factory=dict)  # by node; the host's is ""
    project: str | None = None  # its name there
    env: Record | None = None  # the project's environment there, if that was ready at submit
    ahead_s: float = 0  # its clock
    is_closed: bool = False  # the job has been there, or can never go there
    retry_at: float = 0
    problem: str | None = None

    @classmethod
    def of(cls, settings: Settings) -> "Candidate":
        keys = {
            "reference": settings.reference,
            "playbook": settings.playbook.given(),
            "project_name": settings.project_name,
            "ssh_config": settings.ssh_config and str(settings.ssh_config),
            # Secrets are those of the submit, and are not read again.
            "project": settings.project.changed(env_file=[]).given(),
            "place": asdict(settings.checkout) | {"folder": str(settings.checkout.folder)},
        }
        return cls(settings.name, keys)

    @property
    def settings(self) -> Settings:
        keys, playbook = self.keys, Playbook(**self.keys["playbook"])
        return Settings(
            self.name,
            keys["reference"],
            playbook,
            None,
            keys["project_name"],
            Path(keys["ssh_config"]) if keys["ssh_config"] else None,
            Project(**keys["project"]),
            ProjectDir(**keys["place"] | {"folder": Path(keys["place"]["folder"])}),
            playbook,
        )


@frozen
class Move:
    to: str
    token: str
    step: Step  # about to be taken, or taken with no answer
    began: float
    # The new copy's.
    node: str | None
    root: str
    scheduler: str


@dataclass
class MovableJob:
    id: str
    at: str
    candidates: list[Candidate]
    submitted: float
    data: list[str]  # what it gets from the project's folder
    is_monitored: bool
    move: Move | None = None
    is_stranded: bool = False  # given up where it was, and its new copy lapsed before the laptop came back

    def candidate(self, name: str) -> Candidate:
        return next(each for each in self.candidates if each.name == name)

    @property
    def others(self) -> list[Candidate]:
        return [each for each in self.candidates if each.name != self.at and not each.is_closed]

    def next_step(self, step: Step) -> None:
        assert self.move
        self.move = replace(self.move, step=step)
        self.save()

    def save(self) -> None:
        records.save(_path(self.id), asdict(self))

    def forget(self) -> None:
        _path(self.id).unlink(missing_ok=True)


def load(job_id: str) -> MovableJob | None:
    if not (record := records.load(_path(job_id))):
        return None
    candidates, move = [Candidate(**each) for each in record["candidates"]], record["move"]
    record |= {"candidates": candidates, "move": move and Move(**move)}
    return MovableJob(**record)


def load_all() -> list[MovableJob]:
    """Oldest first."""
    found = (load(path.stem) for path in (state_folder() / "moves").glob("*.json"))
    return sorted(filter(None, found), key=lambda job: job.submitted)


def _path(job_id: str) -> Path:
    return state_folder() / "moves" / f"{job_id}.json"
