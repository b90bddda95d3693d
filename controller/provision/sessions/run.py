"""`provision run` and `provision shell`: a session on the login node, or in an allocation that a job holds."""

import re
import shlex
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from provision.cluster.client import Client
from provision.cluster.cluster import Cluster, read_cluster
from provision.core.errors import ProvisionError, TemporaryError, UsageError
from provision.core.frozen import frozen
from provision.core.jobs import Resources
from provision.environments import job_env
from provision.environments.job_env import JobEnv
from provision.environments.offer import settings_with_offer
from provision.environments.readiness import ensure_env
from provision.environments.requirements.spec import EnvSpec, read_env_spec
from provision.jobs import following
from provision.jobs.job import JobInfo
from provision.jobs.tracker import Tracker
from provision.sessions.location import JobLocation, until_ready
from provision.sessions.session import Session, SessionIO
from provision.sessions.workspace import Workspace
from provision.ssh.script import quote, script
from provision.submit.program import Program, runnable
from provision.submit.request import Request
from provision.submit.submit import submit

RELEASE_WAIT_S = 20
_NEEDS_ENVIRONMENT = r"python[\d.]*|ipython|pip|torchrun|accelerate|hf|huggingface-cli|wandb|pytest"
_PANE_END = 'status=$?; [ $status = 0 ] || { echo "[exit status $status]"; bash -c "read -rt 60"; }'


@frozen
class SessionResult:
    cluster: str
    node: str
    folder: str
    exit_code: int | None
    job: JobInfo | None = None  # that holds the allocation

    def as_json(self) -> dict[str, Any]:
        known = {name: value for name, value in vars(self).items() if name != "job"}
        return known | {"job": self.job and self.job.id, "is_kept": bool(self.job and not self.job.is_over)}


def start_session(
    client: Client,
    request: Request,
    env: dict[str, Any],
    io: SessionIO | None,
    on: str | None,
    job: str | None,
    hold: str | None,
    wait_s: int | None,
) -> SessionResult:
    """`hold` is `keep` or `tmux` for an allocation that outlasts the session. With no `io`, none is begun."""
    request = (
        replace(request, command=runnable(request.command, client.workdir)) if request.command else request
    )
    request, where = _placed(request, on, bool(job), hold == "tmux")
    if job:
        return come_back(*client.find_job(job), request, io)
    if where != "allocation" and (hold or not io):
        raise UsageError("--tmux, --keep and --ssh-entry are for an allocation", "leave out --on")
    settings = settings_with_offer(client, lambda: request.use_env, env=env)
    env_spec = read_env_spec(settings.playbook.env, client.workdir)
    with client.open(settings, node=None if where == "allocation" else request.resources.node) as cluster:
        if where == "allocation" or not io:
            return in_allocation(cluster, request, env_spec, io, hold, wait_s)
        return on_login_node(cluster, request, env_spec, io, where == "transfer")


def _placed(request: Request, on: str | None, enters_job: bool, in_tmux: bool) -> tuple[Request, str]:
    """And where it is to run: in a new `allocation`, or on the `login` or `transfer` node."""
    asked = request.resources
    is_sized, wants_gpus = (
        request.name or replace(asked, partition=None, node=None) != Resources(),
        asked.gpus or asked.gpu_type or asked.gpu_memory_mib,
    )
    if enters_job and (on or is_sized or in_tmux):
        raise UsageError("--job enters a job as it is", "leave out --on, --tmux and any size")
    if (on in ("login", "transfer") and is_sized) or (on == "cpu" and wants_gpus):
        raise UsageError(f"--on {on} does not go with that size", "leave one of them out")
    if on in ("cpu", "gpu") or (not on and not enters_job and (is_sized or request.role == "shell")):
        wants_none = on == "cpu" or (request.role == "run" and not on and not wants_gpus)
        gpus = 0 if wants_none else asked.gpus or (1 if on else asked.gpus)
        return replace(request, resources=replace(asked, gpus=gpus)), "allocation"
    return request, on or "login"


def on_login_node(
    cluster: Cluster, request: Request, env_spec: EnvSpec, io: SessionIO, on_transfer_host: bool
) -> SessionResult:
    remote = cluster.connector.to_transfer_host() if on_transfer_host else cluster.remote
    if not remote:
        raise UsageError(
            f"{cluster.settings.name} names no transfer host", "set `transfer_host` in its playbook"
        )
    cluster.claim_project()  # the environment may be named after it
    env = environment_for(cluster, request, env_spec)
    shares = request.role == "run"
    place = Workspace.prepared(cluster, remote, request, shares)
    setup = "" if env else cluster.setup  # an activation has those lines in it
    secrets = request.secret_values(cluster.settings)
    entering = job_env.job_env_script(
        cluster, env, may_be_offline=False, project=place.project_name, secrets=secrets
    )
    prepare = f"{setup}\n{entering}\ncd {quote(place.start_in)} || exit"
    status = Session(prepare, request.command, secrets).run(remote, cluster.layout.root, io)
    if shares:
        place.share_news()
    return SessionResult(cluster.settings.name, remote.name, place.start_in, status)


def environment_for(cluster: Cluster, request: Request, env_spec: EnvSpec) -> JobEnv | None:
    """`ls` should not cost an install: the first environment is built only for what looks as if it needs one."""
    env, program = cluster.settings.playbook.env, PurePosixPath([*request.command, ""][0]).name
    is_asked_for = (
        env.requirements or env.packages or env.conda_packages or env.existing or env.container or env.name
    )
    is_built = any(any(versions.values()) for versions in cluster.site.versions.values())
    if not request.use_env or not (is_built or is_asked_for or re.fullmatch(_NEEDS_ENVIRONMENT, program)):
        return None
    ready = ensure_env(cluster, False, env_spec, dry_run=False)
    for warning in ready.warnings:
        cluster.ui.tell("warning", warning)
    return ready


def in_allocation(
    cluster: Cluster,
    request: Request,
    env_spec: EnvSpec,
    io: SessionIO | None,
    hold: str | None,
    wait_s: int | None,
) -> SessionResult:
    tracker, command, places = cluster.tracker, request.command, []
    shares = request.role == "run" and request.resources.gpus == 0

    def program_on(there: Cluster, _: JobEnv | None) -> Program:
        places.append(Workspace.prepared(there, there.remote, request, shares))
        pane = Session(
            _entering('"${PROVISION_SPOOL%/*}"', '"${PROVISION_PANE%/*}"', places[0].start_in), command
        )
        files = {
            "hold.sh": script(__file__, "hold.sh"),
            "pane.sh": f"{shlex.join(pane.words)}\n{_PANE_END}\n",
        }
        label = shlex.join(command) or "bash"
        return Program(
            ["bash", "hold.sh", *filter(None, [hold])], folder=places[0].start_in, files=files, label=label
        )

    job = tracker.reread([submit(cluster, request, env_spec, program_on)])[0]
    job = until_ready(tracker, job, wait_s, is_ours_to_end=not hold)
    status = 1
    try:
        result = enter(tracker, job, replace(request, command=[]) if hold == "tmux" else request, io)
        status = result.exit_code or 0
    finally:
        if not hold:
            job = _release(tracker, job, status if command else 0)  # a shell's is only its last command's
    if shares:
        places[0].share_news()
    if hold == "tmux":  # it ends a moment after its last window
        job = following.wait(tracker, job, 1.5)
    return replace(result, job=job)


def come_back(tracker: Tracker, job: JobInfo, request: Request, io: SessionIO | None) -> SessionResult:
    """`--job`. One that works in this project's folder gets the code as it is now."""
    if job.is_ours and job.role:
        connector = tracker.connector
        cluster = read_cluster(connector.settings, connector, tracker.remote_at(None), tracker.ui)
        cluster = cluster.on_node(job.home) if job.home else cluster
        Workspace.prepared(cluster, cluster.remote, request)
    return enter(tracker, job, request, io)


def enter(tracker: Tracker, job: JobInfo, request: Request, io: SessionIO | None) -> SessionResult:
    """Any running job, as its own program finds things. One that holds tmux is attached to."""
    place, folder, command = JobLocation.of(tracker, job), job.start_in, request.command
    if not io:
        return SessionResult(tracker.name, place.node, folder, None, job)
    prepare = entering(job)
    if not command and "tmux" in job.notes:
        prepare += "\nunset PROVISION_ENTER"  # tmux is the host's
        command = ["env", "-u", "TMUX", "tmux", "-S", job.notes["tmux"], "attach-session"]
    session = Session(
        prepare, command, request.secret_values(tracker.connector.settings), f"{job.attempt}/attended"
    )
    try:
        status = session.run(place.remote(tracker), job.layout.root, io)
    except TemporaryError:
        if (job := tracker.reread([job])[0]).is_over or "end" in job.notes:
            cause = f"{job.id} ended under the session, as {job.notes.get('end', job.state)}"
            raise ProvisionError(cause, f"see `provision explain {job.id}`") from None
        raise
    return SessionResult(tracker.name, place.node, folder, status, job)


def entering(job: JobInfo) -> str:
    """bash that takes on the job's variables, environment and folder."""
    return _entering(quote(job.attempt), quote(job.layout.job(job.parent_id)), job.start_in)


def _entering(attempt: str, job_folder: str, start_in: str) -> str:
    return f". {attempt}/variables\n. {job_folder}/{job_env.FILE}\ncd {quote(start_in)} || exit"


def _release(tracker: Tracker, job: JobInfo, status: int) -> JobInfo:
    """If the link is down, the job notices by itself that it has been left."""
    with suppress(TemporaryError):
        tracker.remote_at(job.home).run(f"write_file {quote(f'{job.attempt}/released')} {status}")
        return following.wait(tracker, job, RELEASE_WAIT_S)
    return job
