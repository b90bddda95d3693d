"""From an SSH login to a watched training job on any GPU cluster. docs/python.md describes the names in `__all__`."""

TYPE_CHECKING = False  # importing typing would take longer than all the rest
if TYPE_CHECKING:
    from provision.api.connection import Connection, connect
    from provision.api.job import Job
    from provision.core.errors import LoginError, ProvisionError, TemporaryError, UsageError
    from provision.core.jobs import JobState
    from provision.core.terminal import TerminalUI
    from provision.core.ui import UI
    from provision.environments.result import ProvisionResult
    from provision.metrics.reports.report import Report
    from provision.metrics.runs.table import Run, RunTable
    from provision.submit.submission import Submission
    from provision.transfer.push_pull import TransferResult

__version__ = "0.1.0"
__all__ = [
    "UI",
    "Connection",
    "Job",
    "JobState",
    "LoginError",
    "ProvisionError",
    "ProvisionResult",
    "Report",
    "Run",
    "RunTable",
    "Submission",
    "TemporaryError",
    "TerminalUI",
    "TransferResult",
    "UsageError",
    "connect",
]

_MODULES = {
    **dict.fromkeys(("connect", "Connection"), "api.connection"),
    "Job": "api.job",
    **dict.fromkeys(("ProvisionError", "UsageError", "TemporaryError", "LoginError"), "core.errors"),
    "JobState": "core.jobs",
    "TerminalUI": "core.terminal",
    "UI": "core.ui",
    "ProvisionResult": "environments.result",
    "Report": "metrics.reports.report",
    **dict.fromkeys(("Run", "RunTable"), "metrics.runs.table"),
    "Submission": "submit.submission",
    "TransferResult": "transfer.push_pull",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'provision' has no attribute '{name}'")
    return getattr(__import__(f"provision.{_MODULES[name]}", fromlist=[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
