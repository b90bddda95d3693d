"""The node side of provision. It needs only Python 3.7, and it can never hurt a job."""

from provision_agent.supervisor.bytecode import guard

guard(__file__)

from provision_agent.recorder import log  # noqa: E402

__all__ = ["log"]
