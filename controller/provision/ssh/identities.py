"""The keys to offer a host, in OpenSSH's order, loaded only when their turn comes."""

import base64
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    PublicFormat,
    SSHCertificate,
    load_ssh_public_identity,
)
from paramiko.agent import AgentSSH
from paramiko.pkey import PublicBlob, UnknownKeyType

from provision.core.platform import system
from provision.core.ui import UI
from provision.ssh.link import NeedsSystemSsh
from provision.ssh.ssh_config import Hop

PASSPHRASE_TRIES = 3
UnlockedKeys = dict[Path, paramiko.PKey]


class _SocketAgent(AgentSSH):
    """paramiko's own Agent can use only the socket named in this process's environment."""

    def __init__(self, path: str, opened: ExitStack) -> None:
        super().__init__()
        connection = opened.enter_context(system.unix_socket())
        connection.settimeout(120)  # an agent may wait for a touch or a confirmation
        connection.connect(path)
        self._connect(connection)  # type: ignore[attr-defined]


class Identities:
    def __init__(
        self, hop: Hop, environment: Mapping[str, str], ui: UI, unlocked: UnlockedKeys, opened: ExitStack
    ) -> None:
        self._hop, self._ui, self._unlocked = hop, ui, unlocked
        self._files = hop.files("identityfile")
        self._held = self._agent_keys(environment, opened)
        self._in_agent = {key.asbytes() for key in self._held}
        self.locked: list[Path] = []  # keys passed over for want of a passphrase
        self.expired: list[Path] = []
        for file in self._files:
            if b"sk-" in (blob := _public_blob(file))[:8] and blob not in self._in_agent:
                raise NeedsSystemSsh(f"{file.name} is a hardware security key")

    def __iter__(self) -> Iterator[tuple[str, paramiko.PKey]]:
        listed = {_public_blob(file): file for file in self._files}
        for key in sorted(self._held, key=lambda key: key.asbytes() not in listed):
            if key.asbytes() in listed or not self._hop.enabled("identitiesonly"):
                yield from self._with_certificates("a key from ssh-agent", key, listed.get(key.asbytes()))
        # A passphrase is asked for last, and so only if nothing else got in.
        unheld = [file for file in self._files if _public_blob(file) not in self._in_agent]
        loaded = {file: self._unlocked.get(file) or _load(file, None) for file in unheld}
        for file in sorted(loaded, key=lambda file: loaded[file] is None):
            if unlocked := loaded[file] or self._unlock(file):
                yield from self._with_certificates(file.name, unlocked, file)

    def _agent_keys(self, environment: Mapping[str, str], opened: ExitStack) -> list[paramiko.AgentKey]:
        configured = self._hop.options.get("identityagent", ["SSH_AUTH_SOCK"])[0]
        with suppress(OSError, paramiko.SSHException):
            if system.WINDOWS and configured != "none":
                agent = paramiko.Agent()
                opened.callback(agent.close)
                return list(agent.get_keys())
            if configured.lstrip("$") == "SSH_AUTH_SOCK":
                return list(_SocketAgent(environment.get("SSH_AUTH_SOCK", ""), opened).get_keys())
            if configured != "none":
                return list(_SocketAgent(str(self._hop.path(configured)), opened).get_keys())
        return []

    def _unlock(self, file: Path) -> paramiko.PKey | None:
        if b"PRIVATE KEY" not in _read(file):
            return None
        for _ in range(PASSPHRASE_TRIES):
            passphrase = self._ui.ask("secret", f"Passphrase for {file}: ")
            if not passphrase:
                break
            if key := _load(file, passphrase):
                return self._unlocked.setdefault(file, key)
        self.locked.append(file)
        return None

    def _with_certificates(
        self, name: str, key: paramiko.PKey, file: Path | None
    ) -> Iterator[tuple[str, paramiko.PKey]]:
        beside = [file.with_name(f"{file.name.removesuffix('.pub')}-cert.pub")] if file else []
        for path in filter(Path.is_file, self._hop.files("certificatefile") or beside):
            certificate = _certificate_of(key, path)
            if certificate and certificate.valid_before < time.time():
                self.expired.append(path)
            elif certificate:
                if isinstance(key, paramiko.AgentKey):
                    raise NeedsSystemSsh(f"the key of {path.name} is held by ssh-agent")
                key.public_blob = PublicBlob.from_file(path)
                yield path.name, key
        if not isinstance(key, paramiko.AgentKey):
            key.public_blob = None
        yield name, key


def _read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError:
        return b""


def _public_blob(file: Path) -> bytes:
    """A key's public half, without its passphrase; empty if there is no way to know."""
    content = _read(file)
    with suppress(ValueError, IndexError):
        if b"BEGIN OPENSSH PRIVATE KEY" not in content:
            public = _read(file.with_name(f"{file.name}.pub")) if b"PRIVATE KEY" in content else content
            return base64.b64decode(public.split()[1])
        # OpenSSH's format has the public key in the clear, after the cipher, the KDF, its options and a count.
        body = base64.b64decode(content.split(b"-----")[2])
        fields = paramiko.Message(body.removeprefix(b"openssh-key-v1\0"))
        for skip in (fields.get_string, fields.get_string, fields.get_string, fields.get_int):
            skip()
        return fields.get_string()
    return b""


def _load(file: Path, passphrase: str | None) -> paramiko.PKey | None:
    try:
        return paramiko.PKey.from_path(file, passphrase.encode() if passphrase else None)  # type: ignore[arg-type]
    except (UnknownKeyType, UnsupportedAlgorithm) as error:
        raise NeedsSystemSsh(f"{file.name} is of a kind that paramiko cannot read") from error
    except (OSError, TypeError, ValueError, paramiko.SSHException):
        return None


def _certificate_of(key: paramiko.PKey, path: Path) -> SSHCertificate | None:
    with suppress(ValueError, UnsupportedAlgorithm):
        certificate = load_ssh_public_identity(_read(path))
        if isinstance(certificate, SSHCertificate):
            public = certificate.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
            return certificate if public.split()[1].decode() == key.get_base64() else None
    return None
