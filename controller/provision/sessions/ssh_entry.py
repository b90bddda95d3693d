"""An ssh_config entry that leads to a job's node, for editors such as VS Code."""

from contextlib import closing

from provision.core.errors import ProvisionError
from provision.core.safe_text import is_minted_id, is_name
from provision.jobs.job import JobInfo
from provision.jobs.tracker import Tracker
from provision.sessions.location import JobLocation
from provision.ssh.route import route_to
from provision.ssh.ssh_config import Hop
from provision.ssh.tunnel import FarEnd, Tunnel


def ssh_entry(tracker: Tracker, job: JobInfo) -> str:
    settings, place = tracker.connector.settings, JobLocation.of(tracker, job)
    # Both go into a file that can run commands, and in which `Host github.com` would divert that host.
    if not is_name(place.node):
        raise ProvisionError(f"'{place.node}' is no host's name", "tell the site")
    if not is_minted_id(job.id):
        raise ProvisionError(f"'{job.id}' is not an id that provision gives", "tell the site")
    playbook = tracker.connector.playbook_for(place.login)
    chain = [] if settings.is_local else route_to(playbook, settings.ssh_config).chains[-1]
    if job.scheduler.has_queue or not chain:
        _warn_if_closed(tracker, place.node, job)
        target, jumps = [f"HostName {place.node}", *(f"User {hop.user}" for hop in chain[-1:])], chain
    else:
        target, jumps = (
            [f"HostName {chain[-1].hostname}", f"Port {chain[-1].port}", f"User {chain[-1].user}"],
            chain[:-1],
        )
    keys = [
        f'IdentityFile "{path.as_posix()}"'
        for hop in chain[-1:]
        for path in hop.files("identityfile")
        if path.exists()
    ]
    lines = [*target, *keys, *([f"ProxyJump {','.join(map(_as_jump, jumps))}"] if jumps else [])]
    return "\n".join([f"Host {job.id}", *(f"  {line}" for line in lines)])


def _as_jump(hop: Hop) -> str:
    return f"{hop.user}@{hop.alias}" + (f":{hop.port}" if hop.port != 22 else "")


def _warn_if_closed(tracker: Tracker, node: str, job: JobInfo) -> None:
    far_end = FarEnd(tracker.name, None, job.layout.root, [node, 22])
    with closing(Tunnel(far_end, lambda: tracker.remote_at(None), 0, insists=False)) as trial:
        if problem := trial.check():
            advice = "`provision open jupyter` works without it"
            tracker.ui.tell("warning", f"{node} takes no SSH from the login node ({problem}); {advice}")
