from abc import ABC, abstractmethod

from provision.errors import ProvisionError
from provision.job_folder.spec import JobSpec
from provision.remote.base import Remote


class Scheduler(ABC):
    name: str

    @abstractmethod
    def remote_for(self, spec: JobSpec) -> Remote:
        """Where the launch script has to run."""

    @abstractmethod
    def launch_script(self, spec: JobSpec, job_id: str) -> str:
        """Starts run.sh in the current folder, or prints a `refused` section and calls `withdraw`."""

    @abstractmethod
    def refusal(self, said: str) -> ProvisionError: ...

    def learn(self, spec: JobSpec, said: str) -> bool:
        """After a refusal: whether the job would now be asked for in another way."""
        return False
