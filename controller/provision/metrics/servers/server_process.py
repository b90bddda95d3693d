"""A detached server, behind a proxy on loopback. Its record lets any later process find it, adopt it or stop it."""

import base64
import re
import secrets
import socket
import subprocess
import threading
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path

from provision.core import records
from provision.core.errors import ProvisionError, last_line
from provision.core.frozen import frozen
from provision.core.home import state_folder
from provision.core.platform import listener, system
from provision.core.threads import poll
from provision.core.versions import Numbers, numbers
from provision.ssh.helpers.forward import connect

START_TIMEOUT_S = 120
spawning = threading.Lock()  # a process that exits while this is held may leave a server with no record


@frozen
class Backend:
    """Where the server itself listens, closed to everyone but its proxy."""

    address: str | list[str | int]  # a Unix socket in a folder of its own, or a host and a port
    authorization: str | None = None  # the header that a port asks for

    @classmethod
    def on_port(cls, port: int, user: str, password: str) -> "Backend":
        return cls(["127.0.0.1", port], f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}")

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": self.authorization} if self.authorization else {}


@frozen
class ServerProcess:
    name: str
    ready_path: str  # answers 200 once it can be used

    @property
    def folder(self) -> Path:
        return state_folder() / self.name.lower()

    @property
    def log(self) -> Path:
        return self.folder / f"{self.name.lower()}.log"

    def record(self) -> records.Record:
        return records.load(self.folder / "process.json")

    def url(self) -> str | None:
        record = self.record()
        if _is_whole(record) and self._is_ready(Backend(**record["backend"])):
            return f"http://127.0.0.1:{record['port']}"
        return None

    def is_running(self) -> bool:
        return bool(system.stamped_process(self.record().get("process")))

    def is_broken(self) -> bool:
        """It was left running, and now it or its proxy is not."""
        record = self.record()
        return bool(record.get("process")) and not record.get("is_stopping") and not _is_whole(record)

    def is_exposed(self) -> bool:
        """It runs with nothing to keep other users out, as an earlier release started it."""
        return "backend" not in self.record() and self.is_running()

    def free_ports(self) -> tuple[int, int]:
        """The proxy's, which is the same as last time if it is free, so that bookmarks keep working; and another."""
        try:
            first = socket.create_server(("127.0.0.1", self.record().get("port", 0)))
        except OSError:
            first = socket.create_server(("127.0.0.1", 0))
        with first, socket.create_server(("127.0.0.1", 0)) as second:
            return first.getsockname()[1], second.getsockname()[1]

    def start(
        self,
        command: list[str],
        port: int,
        backend: Backend,
        environment: dict[str, str] | None = None,
        **notes: object,
    ) -> str:
        """The notes are kept in its record."""
        record = {"port": port, "program": command[0], "backend": asdict(backend), **notes}
        with spawning:
            process = self._spawn(command, environment)
            record["process"] = system.process_stamp(process.pid)
            records.save(self.folder / "process.json", record)
        try:
            self._wait_until_ready(process, backend)
            settings = {"server": record["process"], "backend": record["backend"]}
            pid, _ = listener.spawn("provision.metrics.servers.auth_proxy", port, **settings)
        except ProvisionError:
            self.stop()
            raise
        records.save(self.folder / "process.json", record | {"proxy": system.process_stamp(pid)})
        return f"http://127.0.0.1:{port}"

    def stop(self) -> bool:
        record = self.record()
        running = [*filter(None, (system.stamped_process(record.get(part)) for part in ("proxy", "process")))]
        if running:
            with suppress(OSError):  # a full disk must not keep it running
                records.save(self.folder / "process.json", record | {"is_stopping": True})
        for process in running:
            system.end_process(process, patience_s=30)
        if record.get("process"):
            if isinstance(address := record.get("backend", {}).get("address"), str):
                with suppress(OSError):
                    Path(address).unlink(missing_ok=True)
                    Path(address).parent.rmdir()
            records.save(self.folder / "process.json", record | {"process": None, "proxy": None})
        return bool(running)

    def _spawn(self, command: list[str], environment: dict[str, str] | None) -> "subprocess.Popen[bytes]":
        with self.log.open("wb") as output:
            try:
                return system.detach(command, output, self.folder, environment)
            except OSError as error:
                cause = f"{self.name} did not start: {error.strerror}"
                raise ProvisionError(cause, f"check {command[0]}") from error

    def _wait_until_ready(self, process: "subprocess.Popen[bytes]", backend: Backend) -> None:
        def is_settled(is_ready: bool) -> bool:
            return is_ready or process.poll() is not None

        if not poll(lambda: self._is_ready(backend), is_settled, START_TIMEOUT_S, 0.1):
            said = last_line(self.log.read_text(errors="replace"))
            raise ProvisionError(f"{self.name} did not start: {said}", f"see {self.log}")

    def _is_ready(self, backend: Backend) -> bool:
        import http.client

        connection = http.client.HTTPConnection("127.0.0.1")
        with suppress(OSError, http.client.HTTPException), closing(connection):
            connection.sock = connect(backend.address)
            connection.sock.settimeout(5)
            connection.request("GET", self.ready_path, headers=backend.headers)
            return connection.getresponse().status == http.client.OK
        return False


def version_of(program: Path) -> Numbers:
    """Empty if it does not run."""
    with suppress(OSError, subprocess.TimeoutExpired):
        done = system.capture([str(program), "--version"], timeout_s=60)
        if found := re.search(r"(?i)version v?(\d+\.\d+)", done.stdout + done.stderr):
            return numbers(found[1])
    return ()


def kept_secret(path: Path) -> str:
    """Made at random the first time."""
    if not (path.exists() and path.read_text(encoding="utf-8").strip()):
        records.replace_file(path, secrets.token_hex(16) + "\n")
    return path.read_text(encoding="utf-8").strip()


def _is_whole(record: records.Record) -> bool:
    return all(system.stamped_process(record.get(part)) for part in ("process", "proxy"))
