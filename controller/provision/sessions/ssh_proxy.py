"""ssh_proxy JOB [PROVISION_HOME]: an entry's ProxyCommand. It joins ssh to an sshd in the job, over the held login."""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from provision.cluster.client import Client
from provision.core import records
from provision.core.errors import LoginError, ProvisionError, TemporaryError, UsageError
from provision.core.records import Record
from provision.core.safe_text import remark, without_controls
from provision.core.ui import UI, Remark
from provision.jobs.finding import pick
from provision.jobs.job import JobInfo
from provision.jobs.tracker import Tracker
from provision.projects.checkout import folder_of
from provision.sessions.location import JobLocation
from provision.sessions.run import entering
from provision.sessions.session import Session, SessionIO
from provision.sessions.ssh_entry import entries_folder, public_key
from provision.ssh.script import script
from provision.transfer import editors

# sshd is the host's, also in a container's job: each of its sessions enters the image by itself.
_STAY_ON_HOST = 'export PROVISION_DEFERRED_ENTER="${PROVISION_ENTER-}"; unset PROVISION_ENTER'
_START_ANOTHER = "`provision open code` or `provision shell --ssh-entry` starts another allocation"


class _WarningsOnly(UI):
    """Standard input and output are ssh's, so nothing can be asked."""

    def tell(self, kind: Remark, text: str) -> None:
        if kind == "warning":
            _say(f"warning: {remark(text)}\n")


def connect(job_id: str) -> None:
    folder = entries_folder() / job_id
    if not (entry := records.load(folder / "entry.json")):
        raise UsageError(f"{job_id} has ended", _START_ANOTHER)
    if entry["no_daemon"]:
        os.environ["PROVISION_NO_DAEMON"] = "1"
    client = _client(entry)
    try:
        with client.tracker() as tracker:
            # Editors connect often, and the job's own records say enough.
            job = pick(tracker.read(ask_queue=False), job_id, tracker.name)
            try:
                _serve(tracker, job, folder, entry["sshd"])
            except TemporaryError as error:
                raise _after_cut(tracker, job, error) from None
            editors.pull_edits_of(tracker, job)
    finally:
        client.logins.close()


def _after_cut(tracker: Tracker, job: JobInfo, error: TemporaryError) -> ProvisionError:
    """The end of a job cuts its connections, and with no daemon nothing else would pull the last edits."""
    with suppress(ProvisionError):
        editors.pull_edits_of(tracker, job)
        if (now := tracker.reread([job])[0]).is_over:
            return UsageError(f"{job.id} has ended as {now.state}", _START_ANOTHER)
    return TemporaryError(error.cause, f"connect again; `provision jobs {job.id}` shows whether it runs")


def _client(entry: Record) -> Client:
    workdir = Path(entry["workdir"])
    if not workdir.is_dir():  # the project has been moved
        workdir = folder_of(entry["checkout"]) or workdir
    ssh_config = entry["ssh_config"] and Path(entry["ssh_config"])
    return Client(workdir, _WarningsOnly(), entry["cluster"], ssh_config, entry["user"], entry["via"])


def _serve(tracker: Tracker, job: JobInfo, folder: Path, sshd: str) -> None:
    variables = {
        "PROVISION_SSH_SERVER": sshd,
        "PROVISION_SSH_HOST_KEY": (folder / "host_key").read_text(encoding="ascii"),
        "PROVISION_SSH_USER_KEY": public_key(folder / "key"),
        "PROVISION_SSH_SESSION": script(__file__, "sshd_session.sh"),
    }
    command = ["bash", "-c", script(__file__, "sshd.sh")]
    session = Session(f"{entering(job)}\n{_STAY_ON_HOST}", command, variables, f"{job.attempt}/attended")
    io = SessionIO(_send, lambda data: _say(without_controls(data.decode(errors="replace"))), False)
    try:
        session.run(JobLocation.of(tracker, job).remote(tracker), job.layout.root, io)
    finally:
        # Or ssh would not see the connection end until the edits have been pulled.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _send(data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(sys.stdout.fileno(), rest) :]


def _say(text: str) -> None:
    with suppress(OSError):  # ssh may have gone
        os.write(sys.stderr.fileno(), text.encode(errors="replace"))


def main(job_id: str, provision_home: str | None = None) -> int:
    if provision_home:
        os.environ["PROVISION_HOME"] = provision_home
    if sys.platform != "win32":  # ssh sends it as it leaves, and the last edits are still to be pulled
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        connect(job_id)
    except ProvisionError as error:
        hint = "run `provision login`, and connect again" if isinstance(error, LoginError) else error.hint
        _say(f"error: {remark(error.cause)}\nhint: {remark(hint)}\n")
        return error.exit_status
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
