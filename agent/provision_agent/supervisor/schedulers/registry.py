"""The supervisor for each scheduler."""

from typing import Callable, Dict

from ..base import Supervisor
from ..settings import SupervisorSettings
from .direct import DirectSupervisor
from .gridengine import GridEngineSupervisor
from .pbs import PbsSupervisor
from .slurm import SlurmSupervisor

SUPERVISORS: Dict[str, Callable[[SupervisorSettings, Dict[str, str]], Supervisor]] = {
    "slurm": SlurmSupervisor,
    "gridengine": GridEngineSupervisor,
    "pbs": PbsSupervisor,
    "direct": DirectSupervisor,
}
