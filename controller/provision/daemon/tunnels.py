"""The tunnels that the daemon holds. They keep their ports across a sleep, and across a restart."""

import logging
import threading

from provision.core import daemon_files, records
from provision.core.errors import UsageError
from provision.core.frozen import frozen
from provision.core.records import Record
from provision.daemon.logins import Logins
from provision.ssh.tunnel import FarEnd, Tunnel

MAX_FOR_A_LOGIN = 5  # each takes one of the few channels that sshd allows

log = logging.getLogger(__name__)


@frozen
class _Held:
    spec: Record
    tunnel: Tunnel


class Tunnels:
    def __init__(self, logins: Logins) -> None:
        self._logins, self._changing = logins, threading.Lock()
        self._held: dict[int, _Held] = {}
        for port, spec in records.load(daemon_files.tunnels_file()).get("tunnels", []):
            self._add(spec, port, insists=False)

    def open(self, spec: Record, port: int, insists: bool) -> Record:
        with self._changing:
            on_login = [each for each in self._held.values() if each.spec["route_key"] == spec["route_key"]]
            same = (each for each in on_login if each.spec == spec)
            held = next((each for each in same if not insists or each.tunnel.port == port), None)
            if not held:
                if len(on_login) >= MAX_FOR_A_LOGIN:
                    cause = f"the limit is {MAX_FOR_A_LOGIN} tunnels to one cluster"
                    raise UsageError(cause, "see `provision tunnel --list`, and close one with --stop PORT")
                held = self._add(spec, port, insists)
                self._save()
        held.tunnel.check()
        return held.tunnel.listing(spec["about"])

    def close(self, ports: list[int]) -> Record:
        with self._changing:
            for port in set(ports) & set(self._held):
                self._held.pop(port).tunnel.close()
            self._save()
        return {}

    def close_those_of(self, ended_jobs: set[str]) -> None:
        if ports := [each["port"] for each in self.listings() if each["job"] in ended_jobs]:
            self.close(ports)

    def login_keys(self) -> set[str]:
        return {each.spec["route_key"] for each in [*self._held.values()]} - {None}

    def listings(self) -> list[Record]:
        return [each.tunnel.listing(each.spec["about"]) for each in [*self._held.values()]]

    def _add(self, spec: Record, port: int, insists: bool) -> _Held:
        far_end = FarEnd(**spec["far_end"])
        tunnel = Tunnel(far_end, lambda: self._logins.reach(spec["route_key"], spec["setup"]), port, insists)
        self._held[tunnel.port] = _Held(spec, tunnel)
        return self._held[tunnel.port]

    def _save(self) -> None:
        saved = [[port, each.spec] for port, each in self._held.items()]
        records.save(daemon_files.tunnels_file(), {"tunnels": saved})
