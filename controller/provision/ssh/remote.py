"""Remote: scripts and files over any channel that reaches a `sh -s`."""

import io
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress

from provision.core.errors import ProvisionError, TemporaryError, last_line
from provision.core.threads import Result, in_background, wait_for
from provision.ssh.channel import Channel, ProcessChannel, read_past
from provision.ssh.idle_shells import IdleShells, Shell
from provision.ssh.script import Markers, Output, quote, script

SHELL = "sh -s"  # the one command that every login shell reads alike
DEFAULT_TIMEOUT_S = 120
MAX_OUTPUT_BYTES = 64 << 20

log = logging.getLogger(__name__)
for _name in ("provision", "paramiko"):  # or Python would print failures that are raised as well
    logging.getLogger(_name).addHandler(logging.NullHandler())


class Remote(ABC):
    name: str
    setup = ""  # the playbook's set-up lines, for a script that needs a command which they provide
    idle_shells: IdleShells | None = None  # where a new one is dear

    @abstractmethod
    def stream(self) -> Channel:
        """A channel to a new `sh -s`."""

    def start_shell(self) -> None:
        """For the next script, while this thread goes on."""
        if self.idle_shells:
            self.idle_shells.start_one(self.stream)

    def run(self, body: str, timeout: float = DEFAULT_TIMEOUT_S, stdin: bytes | None = None) -> Output:
        def talk(channel: Channel) -> Output:
            if stdin is not None:  # input uses this shell up, and more usually follows
                self.start_shell()
            return self._exchange(channel, body, stdin)

        output, shell = self.converse(talk, timeout)
        if self.idle_shells and stdin is None:
            self.idle_shells.keep(shell)
        else:
            shell.channel.close()
        return output

    def converse(self, talk: Callable[[Channel], Result], timeout: float) -> tuple[Result, Shell]:
        """The shell is the caller's to close, unless the talk goes wrong."""
        opened: list[Shell] = []

        def work() -> Result:
            opened.append((self.idle_shells and self.idle_shells.take()) or Shell(self.stream()))
            return talk(opened[0].channel)

        def hang_up(_: object = None) -> None:
            for shell in opened:
                shell.channel.close()

        # The deadline is kept from outside: on a dead link any call into a transport can block for good.
        running = in_background(work)
        try:
            if not wait_for(running, timeout):
                cause = f"{self.name} gave no answer within {timeout:.0f} s"
                raise TemporaryError(cause, "run this again", "shell")
            return running.result(), opened.pop()
        except (OSError, EOFError) as error:
            raise self.cut_off() from error
        finally:
            running.add_done_callback(hang_up)
            if not running.done():
                in_background(hang_up)

    def put(self, folder: str, files: Mapping[str, bytes]) -> None:
        """Make a folder that holds these files. It appears whole or not at all."""
        import tarfile

        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w:gz", compresslevel=1, format=tarfile.GNU_FORMAT) as tar:
            for name, content in files.items():
                entry = tarfile.TarInfo(name)
                entry.size, entry.mode, entry.mtime = len(content), 0o755, int(time.time())
                tar.addfile(entry, io.BytesIO(content))
        body, payload = script(__file__, "put.sh", FOLDER=folder), archive.getvalue()
        self.run(body, upload_timeout(payload), payload).check(f"write {folder}")

    def _exchange(self, channel: Channel, body: str, stdin: bytes | None) -> Output:
        frame, received = Markers(), bytearray()
        with suppress(BrokenPipeError):  # a shell that left at once is reported below, with its words
            channel.send(frame.wrap(f"SITE_SETUP={quote(self.setup)}\n{body}", reads_input=stdin is not None))
        # Input waits until the script runs: until then the shell would take it for more script.
        if read_past(channel, frame.begin, received) is None:
            said = received.decode(errors="replace") + "\n" + channel.complaint()
            if not said.strip():
                raise self.cut_off()
            raise ProvisionError(
                f"the login shell on {self.name} did not run our command: {last_line(said)}",
                "check that `ssh HOST true` works, and that your shell's start-up files do not exit or read input",
                "shell",
            )
        if stdin is not None:
            with suppress(OSError):  # a script that fails early stops reading, and its own words say why
                channel.send(stdin)
                channel.close_input()
        searched = 0
        while received.find(frame.end, searched) < 0:
            searched = max(0, len(received) - len(frame.end))
            if not (data := channel.receive()):
                raise self.cut_off()
            received += data
            if len(received) > MAX_OUTPUT_BYTES:
                raise ProvisionError(f"{self.name} sent over {MAX_OUTPUT_BYTES >> 20} MiB", "see the log")
        output = frame.unwrap(bytes(received))
        log.debug("%s: status %s: %s", self.name, output.status, output.stderr[-2000:])
        return output

    def cut_off(self) -> TemporaryError:
        return TemporaryError(f"the connection to {self.name} was cut", "run this again: it resumes", "tcp")


def upload_timeout(payload: bytes) -> float:
    return DEFAULT_TIMEOUT_S + len(payload) / 20_000  # a poor VPN


class LocalRemote(Remote):
    name = "this machine"

    def stream(self) -> Channel:
        return ProcessChannel(SHELL.split())
