"""An ssh_config entry that leads into a job, for editors such as VS Code.

Its ProxyCommand is sessions/ssh_proxy.py. Both keys are made here, so the host's is known before the first connection.
"""

import re
import shutil
import subprocess
from pathlib import Path

from provision.cluster.client import Client
from provision.core import home, records
from provision.core.errors import ProvisionError, UsageError, last_line
from provision.core.frozen import frozen
from provision.core.platform import system
from provision.core.safe_text import is_minted_id, is_name
from provision.jobs.job import JobInfo
from provision.jobs.tracker import Tracker
from provision.projects.checkout import known_id
from provision.sessions.location import JobLocation
from provision.ssh import daemon_client
from provision.ssh.script import key_values, script

KEYGEN_TIMEOUT_S = 60


class NoSshd(ProvisionError):
    pass


@frozen
class EditorNode:
    user: str
    sshd: str | None  # the program's path


def entries_folder() -> Path:
    return home.state_folder() / "ssh-entries"


def prepare_node(tracker: Tracker, job: JobInfo) -> EditorNode:
    shell = script(__file__, "editor_shell.sh")
    body = script(__file__, "prepare_editor.sh", ATTEMPT=job.attempt, EDITOR_SHELL=shell)
    output = JobLocation.of(tracker, job).remote(tracker).run(body).check(f"prepare {job.id} for an editor")
    found = key_values(output.section("node"))
    return EditorNode(found.get("user", ""), found.get("sshd"))


def ssh_entry(client: Client, tracker: Tracker, job: JobInfo) -> str:
    """It is also kept as `config` in the job's folder under `entries_folder`, for an Include to find."""
    # Both go into a file that can run commands, and in which `Host github.com` would divert that host.
    if not is_minted_id(job.id):
        raise ProvisionError(f"'{job.id}' is not an id that provision gives", "tell the site")
    node, folder, settings = prepare_node(tracker, job), entries_folder() / job.id, tracker.connector.settings
    if not all(map(is_name, node.user.split("@"))):
        raise ProvisionError(
            f"ssh cannot log in as '{node.user}'", "use `provision open code --editor browser`"
        )
    if not node.sshd:
        hint = f"`provision open code` serves an editor without one; `provision cancel {job.id}` ends the job"
        raise NoSshd(f"{job.notes['host']} has no sshd program", hint)
    text = _entry(job.id, node.user, folder)
    _remove_ended(tracker)
    with records.lock_beside(folder / "entry.json"):
        for name in ("key", "host_key"):
            _ensure_key(folder / name)
    records.replace_file(folder / "known_hosts", f"{job.id.lower()} {public_key(folder / 'host_key')}\n")
    entry = {
        "cluster": settings.reference,
        "workdir": str(settings.workdir),
        "checkout": known_id(settings.checkout),
        "ssh_config": settings.ssh_config and str(settings.ssh_config),
        "user": client.user,
        "via": client.via,
        "no_daemon": daemon_client.is_disabled(),
        "sshd": node.sshd,
    }
    records.save(folder / "entry.json", entry)
    records.replace_file(folder / "config", f"{text}\n")
    if daemon_client.is_disabled():
        tracker.ui.tell("note", "With no daemon, each connection logs in again, and cannot ask for a code.")
    return text


def public_key(private: Path) -> str:
    return " ".join(private.with_suffix(".pub").read_text(encoding="ascii").split()[:2])


def config_path(path: Path) -> str:
    """As one word of an ssh configuration."""
    if not str(path).isprintable() or re.search(r'["\\]|\$\{', path.as_posix()):
        raise UsageError(f"an ssh configuration cannot name {path}", "set PROVISION_HOME to a plainer path")
    return f'"{path.as_posix()}"'


def _entry(job_id: str, user: str, folder: Path) -> str:
    proxy = [*system.own_program("provision.sessions.ssh_proxy"), job_id, *filter(None, [home.override()])]
    options = {
        "User": user,
        "ProxyCommand": system.command_line([*map(str, proxy)]),
        "IdentityFile": config_path(folder / "key"),
        "IdentitiesOnly": "yes",
        "PreferredAuthentications": "publickey",
        "HostKeyAlias": job_id.lower(),
        "UserKnownHostsFile": config_path(folder / "known_hosts"),
        "StrictHostKeyChecking": "yes",
        "CheckHostIP": "no",
        "UpdateHostKeys": "no",
        "ForwardAgent": "no",
        "ServerAliveInterval": "30",
    }
    names = " ".join(dict.fromkeys([job_id, job_id.lower()]))  # VS Code passes it in lower case
    return "\n".join(
        [f"Host {names}", *(f"  {key} {text.replace('%', '%%')}" for key, text in options.items())]
    )


def _ensure_key(path: Path) -> None:
    if path.exists() and path.with_suffix(".pub").exists():
        return
    path.unlink(missing_ok=True)
    # ECDSA, since a node in FIPS mode refuses Ed25519.
    command = ["ssh-keygen", "-q", "-t", "ecdsa", "-N", "", "-C", "provision", "-f", str(path)]
    try:
        done = system.capture(command, KEYGEN_TIMEOUT_S, stdin=subprocess.DEVNULL)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ProvisionError(f"could not run ssh-keygen: {error}", "install the OpenSSH client") from error
    if done.returncode:
        raise ProvisionError(f"ssh-keygen failed: {last_line(done.stderr)}", f"check {path.parent}")


def _remove_ended(tracker: Tracker) -> None:
    """The entries and keys of this cluster's jobs that are over."""
    reference, paths = tracker.connector.settings.reference, entries_folder().glob("*/entry.json")
    ours = {path.parent.name for path in paths if records.load(path).get("cluster") == reference}
    for job in tracker.read(ask_queue=False) if ours else ():
        for each in (job, *job.tasks):
            if each.id in ours and each.is_over:
                shutil.rmtree(entries_folder() / each.id, ignore_errors=True)
