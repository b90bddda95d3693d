"""The Python API, which the command line calls too. Each method imports its work, so that a short one stays quick."""

from provision.api.connection import Connection, connect
from provision.api.job import Job

__all__ = ["Connection", "Job", "connect"]
