"""What a provisioning run takes, and what it gives back."""

from dataclasses import asdict
from typing import Any

from provision.core.errors import ProvisionError
from provision.core.frozen import frozen
from provision.core.hardware import Gpu
from provision.environments.builds.choose import choices_as_json
from provision.environments.proof import Proof
from provision.environments.target import EnvTarget, InstallStep


@frozen
class ProvisionOptions:
    dry_run: bool = False
    proof: str | None = None
    wait_s: float = 600
    monitor: bool = True
    upgrade: bool = False
    refresh: bool = False
    requirements_from_flag: bool = False
    is_for_job: bool = False  # which has chosen its partition itself


@frozen
class ProvisionResult:
    cluster: str
    dry_run: bool
    gpus: tuple[Gpu, ...]
    targets: list[EnvTarget]
    proof: Proof
    steps: list[InstallStep]
    env: str
    activate: str
    prometheus_url: str | None
    error: ProvisionError | None  # a failed or queued proof: the rest of the result still holds
    next_command: str
    container: dict[str, str | None] | None = None

    @property
    def changed(self) -> bool:
        return any(step.changed for step in self.steps) and not self.dry_run

    @property
    def torch(self) -> str | None:
        """An image may have none."""
        return self.targets[0].choice.build.label if self.targets else None

    @property
    def env_python(self) -> str | None:
        return self.targets[0].python if self.targets else None

    def as_json(self) -> dict[str, Any]:
        document = choices_as_json([target.choice for target in self.targets])
        for described, target in zip(document["builds"], self.targets, strict=True):
            found = target.check
            if found:  # what is there, where the catalogue could not know
                described |= {"variant": found.variant, "torchvision": found.report.get("torchvision")}
            described |= {"env_python": target.python, "arch_flags": found and found.report["arch_flags"]}
        return {
            "cluster": self.cluster,
            "changed": self.changed,
            "dry_run": self.dry_run,
            **document,
            "gpus": [gpu.as_json() for gpu in self.gpus],
            "env": self.env,
            "container": self.container,
            "env_python": self.env_python,
            "activate": self.activate,
            "proof": self.proof.as_json(),
            "steps": [asdict(step) for step in self.steps],
            "prometheus_url": self.prometheus_url,
            **(self.error.as_json() if self.error else {}),
        }
