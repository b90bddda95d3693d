"""A hop carried by the system's ssh, for the logins that paramiko cannot do."""

import os
import re
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from provision.core import records
from provision.core.errors import ProvisionError, last_line
from provision.core.platform import system
from provision.core.threads import in_background, wait_for
from provision.core.ui import UI
from provision.ssh import askpass, host_keys, link
from provision.ssh.channel import BufferedChannel, Channel, ProcessChannel
from provision.ssh.private_socket import Peer, PrivateServer
from provision.ssh.remote import SHELL
from provision.ssh.route import Route
from provision.ssh.ssh_config import Hop, config_arguments

LOGIN_TIMEOUT_S = 300
_HELPER = system.own_program("provision.ssh.askpass")
# Whatever the user's configuration adds to an interactive login must not get between us and `sh -s`.
_PLAIN = ("RemoteCommand=none", "PermitLocalCommand=no", "ForwardX11=no", "ForwardAgent=no")


def _ssh(hop: Hop, route: Route, options: list[str], *flags: str) -> list[str]:
    config = config_arguments(Path(route.config) if route.config else None)
    settings = [part for option in (*options, *_PLAIN) for part in ("-o", option)]
    return ["ssh", *config, "-T", "-l", hop.user, "-p", str(hop.port), *settings, *flags, "--", hop.alias]


def has_live_master(hop: Hop, route: Route) -> bool:
    if not hop.option("controlpath"):
        return False
    try:
        return not system.capture(_ssh(hop, route, [], "-O", "check"), timeout_s=10).returncode
    except subprocess.TimeoutExpired:
        return False


class SharedLink(link.Link):
    """Rides on the user's own ControlMaster, and never logs in by itself."""

    def __init__(self, hop: Hop, route: Route) -> None:
        self.hop, self._route = hop, route
        self._environment = {**os.environ, **route.environment}
        self._options = ["ControlMaster=no", "BatchMode=yes", "ProxyCommand=false"]

    def open_shell(self) -> Channel:
        command = _ssh(self.hop, self._route, [*self._options, "ClearAllForwardings=yes", "LogLevel=QUIET"])
        return ProcessChannel([*command, SHELL], self._environment)

    def open_tunnel(self, host: str, port: int) -> Channel:
        command = _ssh(self.hop, self._route, self._options, "-W", f"[{host}]:{port}")
        tunnel = ProcessChannel(command, self._environment)
        greeting = in_background(tunnel.receive)  # an SSH server speaks first
        answered = wait_for(greeting, link.CONNECT_TIMEOUT_S)
        if answered and greeting.result():
            return BufferedChannel(tunnel, greeting.result())
        tunnel.close()
        if answered:
            raise link.ForwardingOff  # through a master, ssh does not say why; the relay will
        raise OSError("timed out")

    def is_alive(self) -> bool:
        return has_live_master(self.hop, self._route)

    def close(self) -> None:
        pass


class SystemLink(SharedLink):
    """Holds a ControlMaster of its own. Prompts, and the tunnel through the hop before, come by a helper."""

    def __init__(self, hop: Hop, route: Route, dial: Callable[[], Channel] | None, ui: UI) -> None:
        super().__init__(hop, route)
        self._dial, self._ui = dial, ui
        self._failure: ProvisionError | None = None
        self._held = ExitStack()
        self._master: ProcessChannel | None = None
        server = PrivateServer(self._help)
        self._held.callback(server.close)
        self._environment |= {
            askpass.ADDRESS_VARIABLE: server.address,
            askpass.KEY_VARIABLE: server.key,
            "SSH_ASKPASS": system.write_launcher(Path(server.folder, "askpass"), [*_HELPER, "ask"]),
            "SSH_ASKPASS_REQUIRE": "force",
            "DISPLAY": os.environ.get("DISPLAY") or "none",  # ssh before 8.4 asks only if this is set
        }
        try:
            self._log_in(Path(server.folder))
        except BaseException:
            self.close()
            raise
        self._ui = UI()

    def is_alive(self) -> bool:
        return self._master is None or self._master.is_running

    def close(self) -> None:
        self._held.close()

    def _log_in(self, folder: Path) -> None:
        options = self._login_options(folder)
        shared = [f"ControlPath={folder / 'master'}", "ControlPersist=no", "ClearAllForwardings=yes"]
        if system.WINDOWS:  # its ssh has no ControlMaster: every command logs in again
            self._options, shared = options, []
        else:
            self._options.insert(0, shared[0])
            shared.append("ControlMaster=yes")
        # The shell ends when our end of its input closes, so the master cannot outlive even a killed owner.
        master = ProcessChannel([*_ssh(self.hop, self._route, shared + options), SHELL], self._environment)
        self._held.callback(master.close)
        in_background(lambda: master.send(b"echo provision-ready\n"))
        deadline, seen = time.monotonic() + LOGIN_TIMEOUT_S, b""
        while b"provision-ready" not in seen:
            reading = in_background(master.receive)
            while not wait_for(reading, 0.1) and not self._failure and time.monotonic() < deadline:
                pass
            if not reading.done() or not reading.result():
                raise self._failure or link.explain_ssh(self.hop, master.complaint() or "timed out")
            seen = seen[-100:] + reading.result()
        self._master = master

    def _login_options(self, folder: Path) -> list[str]:
        own = host_keys.own_file()
        if self._route.keep_host_keys:
            records.make_private_folder(own.parent)
        # ssh adds new keys to the first file named.
        files = [own if self._route.keep_host_keys else folder / "known_hosts", own]
        files += self.hop.files("userknownhostsfile")
        options = [
            "UserKnownHostsFile=" + " ".join(f'"{file.as_posix()}"' for file in files),
            "StrictHostKeyChecking=ask",  # `no` would let a changed key through; accepts_new has the policy
            "UpdateHostKeys=no",
            "BatchMode=no",
            "NumberOfPasswordPrompts=1",
            "LogLevel=ERROR",
            f"ConnectTimeout={link.CONNECT_TIMEOUT_S}",
            f"ServerAliveInterval={link.KEEPALIVE_INTERVAL_S}",
            f"ServerAliveCountMax={link.KEEPALIVE_GRACE_S // link.KEEPALIVE_INTERVAL_S}",
        ]
        if self._dial:
            options.append("ProxyCommand=" + system.command_line([*_HELPER, "tunnel"]).replace("%", "%%"))
        return options

    def _help(self, peer: Peer) -> None:
        request = peer.hear()
        try:
            if request["task"] == "tunnel" and self._dial:
                tunnel = self._dial()
                peer.say(answer="")
                peer.serve(tunnel)
            elif request["notice"]:  # such as "touch your key"
                self._ui.tell("note", request["prompt"])
                peer.say(answer="")
            else:
                peer.say(answer=self._answer(request["prompt"]))
        except ProvisionError as error:
            # ssh is left waiting until it is stopped: it would take no answer for an empty password.
            self._failure = error
            peer.hear(10)

    def _answer(self, prompt: str) -> str:
        if "continue connecting" in prompt and not prompt.startswith("("):  # as a server's own words do
            fingerprint = re.search(r"SHA256:[\w+/]+", prompt)
            shown = fingerprint[0] if fingerprint else last_line(prompt)
            if not host_keys.accepts_new(self.hop, shown, self._ui):
                raise link.unknown_host_key(self.hop, shown)
            return "yes"
        if (answer := self._ui.ask("secret", prompt)) is None:
            raise link.nobody_to_ask(self.hop, last_line(prompt))
        return answer
