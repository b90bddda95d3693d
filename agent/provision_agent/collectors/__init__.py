"""Readings of the GPUs, the job and the node."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from typing import Protocol

    from provision_agent.readings import Readings

    class Collector(Protocol):
        def collect(self, into: Readings, is_last: bool) -> None:
            """Adds what it can read, by the names in catalogue.py. One that raises or hangs costs no other."""
