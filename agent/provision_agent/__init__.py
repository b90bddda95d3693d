"""The node side of provision. It needs only Python 3.7, and it can never hurt a job."""

from provision_agent.recorder import log

__all__ = ["log"]
