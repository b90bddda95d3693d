"""`provision doctor`: walk the path to a cluster, and name the first place where it breaks."""

from dataclasses import asdict, dataclass, field
from typing import Any

from provision.cluster.cluster import Cluster, open_cluster
from provision.cluster.facts.disk import GIB
from provision.config.settings import Settings
from provision.core.errors import ProvisionError, UsageError
from provision.core.frozen import frozen
from provision.core.ui import UI, ForwardingUI, Remark
from provision.jobs.setup import SetupRequest, small

_MEANINGS = {
    "lookup": "its name resolves",
    "tcp": "it answers",
    "host_key": "its key is trusted",
    "login": "logged in",
    "shell": "the shell runs our scripts",
}


@frozen
class DoctorCheck:
    name: str
    host: str
    status: str
    detail: str


@dataclass
class DoctorReport:
    checks: list[DoctorCheck] = field(default_factory=list)
    error: ProvisionError | None = None

    def as_json(self) -> dict[str, Any]:
        failure = self.error.as_json() if self.error else {}
        return {"ok": not self.error, "checks": [asdict(check) for check in self.checks], **failure}


class _Recording(ForwardingUI):
    def __init__(self, ui: UI, checks: list[DoctorCheck]) -> None:
        super().__init__(ui)
        self._checks = checks
        self.host = ""

    def tell(self, kind: Remark, text: str) -> None:
        if kind == "activity" and text.startswith("logging in to "):
            self.host = text.removeprefix("logging in to ")
        if kind == "passed":
            stage, _, self.host = text.partition(" ")
            if (check := DoctorCheck(stage, self.host, "ok", _MEANINGS[stage])) not in self._checks:
                self._checks.append(check)
        super().tell(kind, text)


def diagnose(settings: Settings, ui: UI) -> DoctorReport:
    diagnosis = DoctorReport()
    recording = _Recording(ui, diagnosis.checks)
    try:
        with open_cluster(settings, recording) as cluster:
            if cluster.site.setup_error:
                cause = f"env.modules or env.setup failed: {cluster.site.setup_error}"
                raise UsageError(cause, "try them by hand", "shell")
            for name, check in (("scheduler", _check_scheduler), ("disk", _check_disk)):
                diagnosis.checks.append(DoctorCheck(name, recording.host, "ok", check(cluster)))
    except ProvisionError as error:
        diagnosis.error, host = error, recording.host or settings.name
        diagnosis.checks.append(DoctorCheck(error.stage or "configuration", host, "failed", error.cause))
    return diagnosis


def _check_scheduler(cluster: Cluster) -> str:
    scheduler = cluster.scheduler
    if not scheduler.has_queue:
        return "there is none: jobs run directly"
    probe = SetupRequest("probe", "", "", small(2), next(iter(scheduler.pools()), None))
    scheduler.validate(probe.spec(scheduler))
    rules = ", ".join(scheduler.learned_rules())
    condition = f", if provision {rules}" if rules else ""
    return f"{scheduler.title} would take a job on {scheduler.partition}{condition}"


def _check_disk(cluster: Cluster) -> str:
    disk = cluster.site.disk
    # With an environment in place, all that is needed is room for logs.
    disk.require(*((0.1 * GIB, 100) if cluster.site.versions else (4 * GIB, 75_000)))
    room = "an unknown amount" if disk.free_bytes is None else f"{disk.free_bytes / GIB:.1f} GiB"
    return f"{disk.folder} has {room} free"
