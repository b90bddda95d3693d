"""What OpenSSH would do for a host. `ssh -G` is the only parser of its configuration."""

import getpass
import hashlib
import os
import re
import socket
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from provision.config.schema import MAX_HOPS
from provision.config.text_file import is_file, path_from
from provision.core.errors import ProvisionError, UsageError, last_line
from provision.core.frozen import frozen
from provision.core.platform import system


@frozen
class Hop:
    alias: str
    options: dict[str, list[str]]  # as `ssh -G` prints them

    def option(self, name: str) -> str | None:
        value = self.options.get(name, ["none"])[0]
        return None if value.lower() == "none" else value

    def enabled(self, name: str) -> bool:
        return self.option(name) not in (None, "no", "false")

    @property
    def hostname(self) -> str:
        return self.options["hostname"][0]

    @property
    def port(self) -> int:
        return int(self.options["port"][0])

    @property
    def user(self) -> str:
        return self.options["user"][0]

    @property
    def known_as(self) -> str:
        """Its name in known_hosts."""
        plain = self.hostname if self.port == 22 else f"[{self.hostname}]:{self.port}"
        return self.option("hostkeyalias") or plain

    def __str__(self) -> str:
        return self.alias

    def expand(self, text: str) -> str:
        """Fill in ssh_config's %-tokens."""
        local = socket.gethostname()
        tokens = {
            "%": "%",
            "h": self.hostname,
            "p": str(self.port),
            "r": self.user,
            "n": self.alias,
            "k": self.option("hostkeyalias") or self.alias,
            "d": str(Path.home()),
            "u": local_user(),
            "l": local,
            "L": local.partition(".")[0],
            "C": hashlib.sha1(f"{local}{self.hostname}{self.port}{self.user}".encode()).hexdigest(),
        }
        return re.sub(r"%(.)", lambda token: tokens.get(token[1], token[0]), text)

    def path(self, text: str) -> Path:
        return path_from(Path(), os.path.expandvars(self.expand(text)))

    def files(self, name: str) -> list[Path]:
        """The files that an option names and that exist."""
        values = self.options.get(name, [])
        if name.endswith("knownhostsfile"):
            # Printed on one line and unquoted: a space ends a path only where the next one starts.
            values = re.split(r" +(?=[/~%]|[A-Za-z]:|__PROGRAMDATA__)", " ".join(values))
        return [path for path in map(self.path, values) if is_file(path)]


def local_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return ""


def chain_to(host: str, user: str | None, config: Path | None, depth: int = 0) -> list[Hop]:
    """The hops to a host, outermost first, by its configured ProxyJump."""
    if depth > MAX_HOPS:
        cause = f"the jump hosts of {host} go round in a circle"
        raise UsageError(cause, "give the bastion `ProxyJump none`")
    hop = resolve(host, user, config)
    jumps = [jump for jump in hop.expand(hop.option("proxyjump") or "").split(",") if jump]
    return [*_through([(jump, None) for jump in jumps], config, depth), hop]


def bastions(via: Sequence[str], user: str | None, config: Path | None) -> list[Hop]:
    return _through([(jump, None if names_user(jump, config) else user) for jump in via], config, 0)


def _through(jumps: list[tuple[str, str | None]], config: Path | None, depth: int) -> list[Hop]:
    # As in ssh, only the first jump host's own ProxyJump counts.
    outer = chain_to(*jumps[0], config, depth + 1) if jumps else []
    return [*outer, *(resolve(*jump, config) for jump in jumps[1:])]


def resolve(host: str, user: str | None, config: Path | None) -> Hop:
    form = r"(?:ssh://)?(?:(.+)@)?(?:\[(.+)\]|([^:]+)|(.*:.*:.*))(?::(\d+))?"
    if not host.isprintable() or not (parts := re.fullmatch(form, host)):
        raise UsageError(f"'{host}' is not a host", "write it as host, user@host or user@host:port")
    alias, user = parts[2] or parts[3] or parts[4], parts[1] or user
    arguments = [*config_arguments(config), *(["-l", user] if user else [])]
    arguments += ["-p", parts[5]] if parts[5] else []
    options: dict[str, list[str]] = {}
    for line in _ssh_dump([*arguments, "--", alias]).splitlines():
        name, _, value = line.partition(" ")
        options.setdefault(name.lower(), []).append(value)
    return Hop(alias, options)


def names_user(host: str, config: Path | None) -> bool:
    """Whether the user name is stated, rather than this machine's by default."""
    unstated = "provision-no-user"
    with tempfile.TemporaryDirectory() as folder:
        fallback = Path(folder, "config")
        included = config.as_posix() if config else "~/.ssh/config"
        fallback.write_text(f'Include "{included}"\nHost *\nUser {unstated}\n', encoding="utf-8")
        try:
            return resolve(host, None, fallback).user != unstated
        except UsageError:  # Include is stricter about a file's permissions than -F is
            return resolve(host, None, config).user != local_user()


def config_arguments(config: Path | None) -> list[str]:
    return ["-F", str(config)] if config else []


def _ssh_dump(arguments: list[str]) -> str:
    try:
        done = system.capture(["ssh", "-G", "-T", *arguments], 60, stdin=subprocess.DEVNULL, encoding="utf-8")
    except FileNotFoundError as error:
        raise ProvisionError("there is no `ssh` on this machine", "install the OpenSSH client") from error
    except subprocess.TimeoutExpired as error:
        hint = "look for a slow `Match exec` in your ssh config"
        raise ProvisionError("`ssh -G` did not finish", hint) from error
    if done.returncode:
        located = (line.strip() for line in done.stderr.splitlines() if " line " in line)
        cause = f"ssh refuses this host or its configuration: {next(located, last_line(done.stderr))}"
        raise UsageError(cause, "`ssh -G HOST` must work")
    return done.stdout
