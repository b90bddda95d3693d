"""What a check finds."""

from dataclasses import asdict
from typing import Any, Literal

from provision.core.frozen import frozen

Status = Literal["ok", "warn", "critical", "unknown"]
# As provision_health_status has them.
LEVELS: dict[str, int] = {"unknown": -1, "ok": 0, "warn": 1, "critical": 2}


@frozen
class Check:
    name: str
    status: Status
    detail: str
    advice: str | None = None
    node: str | None = None
    job: str | None = None

    @property
    def subject(self) -> dict[str, str]:
        """What it is about, which stays the same from one run to the next."""
        if self.job:
            return {"job_id": self.job}
        return {"node": self.node} if self.node and self.name.startswith("gpu_") else {}

    @property
    def key(self) -> str:
        return " ".join([self.name, *self.subject.values()])

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"advice": None if self.status == "ok" else self.advice}


def graded(is_critical: object, is_doubtful: object) -> Status:
    return "critical" if is_critical else "warn" if is_doubtful else "ok"
