"""`provision run` and `provision shell`: a session on the login node, or in an allocation that a job holds."""

import re
import shlex
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

from provision.cluster import Cluster, read_cluster
from provision.errors import BadInput, NotYet, ProvisionError
from provision.interactive.places import Place, until_ready
from provision.interactive.session import Attendant, Session
from provision.interactive.workplace import Workplace
from provision.jobs import following
from provision.jobs.finding import pick
from provision.jobs.tracker import Tracker
from provision.jobs.user_job import UserJob
from provision.remote.script import quote, script
from provision.requirements.wanted import Wanted
from provision.submitting.placement import Placement
from provision.submitting.program import Program
from provision.submitting.readiness import JobEnv, ensure_env
from provision.submitting.request import Request
from provision.submitting.submit import submit
from provision.submitting.surroundings import surroundings

RELEASE_WAIT_S = 20
_NEEDS_ENVIRONMENT = r"python[\d.]*|ipython|pip|torchrun|accelerate|hf|huggingface-cli|wandb|pytest"
_PANE_END = 'status=$?; [ $status = 0 ] || { echo "[exit status $status]"; bash -c "read -rt 60"; }'


@dataclass(frozen=True)
class Visit:
    cluster: str
    node: str
    folder: str
    exit_code: int | None
    job: UserJob | None = None  # that holds the allocation

    def as_json(self) -> dict[str, Any]:
        known = {name: value for name, value in vars(self).items() if name != "job"}
        return known | {"job": self.job and self.job.id, "is_kept": bool(self.job and not self.job.is_over)}


def on_login_node(
    cluster: Cluster, request: Request, wanted: Wanted, attendant: Attendant, on_transfer_host: bool
) -> Visit:
    remote = cluster.connector.to_transfer_host() if on_transfer_host else cluster.remote
    if not remote:
        raise BadInput(
            f"{cluster.settings.name} names no transfer host", "set `transfer_host` in its playbook"
        )
    cluster.claim_project()  # the environment may be named after it
    env = environment_for(cluster, request, wanted)
    shares = request.role == "run"
    place = Workplace.prepared(cluster, remote, request, shares)
    setup = "" if env else cluster.setup  # an activation has those lines in it
    prepare = (
        f"{setup}\n{surroundings(cluster, env, may_be_offline=False)}\ncd {quote(place.start_in)} || exit"
    )
    status = Session(prepare, request.command, request.secret_values(cluster.settings)).attend(
        remote, cluster.layout.root, attendant
    )
    if shares:
        place.share_news()
    return Visit(cluster.settings.name, remote.name, place.start_in, status)


def environment_for(cluster: Cluster, request: Request, wanted: Wanted) -> JobEnv | None:
    """`ls` should not cost an install: the first environment is built only for what looks as if it needs one."""
    env, program = cluster.settings.playbook.env, PurePosixPath([*request.command, ""][0]).name
    is_asked_for = env.requirements or env.packages or env.conda_packages or env.existing or env.name
    is_built = any(any(versions.values()) for versions in cluster.site.versions.values())
    if not request.use_env or not (is_built or is_asked_for or re.fullmatch(_NEEDS_ENVIRONMENT, program)):
        return None
    ready = ensure_env(Placement(cluster, {}, 0), wanted, dry_run=False)
    for warning in ready.warnings:
        cluster.dialogue.tell("warning", warning)
    return ready


def in_allocation(
    host: Cluster,
    request: Request,
    wanted: Wanted,
    attendant: Attendant | None,
    hold: str | None,
    wait_s: int | None,
) -> Visit:
    """`hold` is `keep` or `tmux` for an allocation that outlasts the session. With no attendant, none is begun."""
    tracker, command, places = Tracker.of(host), request.command, []
    shares = request.role == "run" and request.gpus == 0

    def program_on(cluster: Cluster, _: JobEnv | None) -> Program:
        places.append(Workplace.prepared(cluster, cluster.remote, request, shares))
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

    job_id = submit(host, request, wanted, program_on=program_on).plan.id
    job = until_ready(
        tracker, pick(tracker.read(job_id), job_id, tracker.name), wait_s, is_ours_to_end=not hold
    )
    status = 1
    try:
        visit = enter(tracker, job, replace(request, command=[]) if hold == "tmux" else request, attendant)
        status = visit.exit_code or 0
    finally:
        if not hold:
            job = _release(tracker, job, status if command else 0)  # a shell's is only its last command's
    if shares:
        places[0].share_news()
    if hold == "tmux":  # it ends a moment after its last window
        job = following.wait(tracker, job, 1.5)
    return replace(visit, job=job)


def come_back(tracker: Tracker, job: UserJob, request: Request, attendant: Attendant | None) -> Visit:
    """`--job`. One that works in this project's folder gets the code as it is now."""
    if job.is_ours and job.role:
        connector = tracker.connector
        host = read_cluster(connector.settings, connector, tracker.remote_at(None), tracker.dialogue)
        cluster = host.on_node(job.home) if job.home else host
        Workplace.prepared(cluster, cluster.remote, request)
    return enter(tracker, job, request, attendant)


def enter(tracker: Tracker, job: UserJob, request: Request, attendant: Attendant | None) -> Visit:
    """Any running job, as its own program finds things. One that holds tmux is attached to."""
    place, folder, command = Place.of(tracker, job), job.start_in, request.command
    if not attendant:
        return Visit(tracker.name, place.node, folder, None, job)
    if not command and "tmux" in job.notes:
        command = ["env", "-u", "TMUX", "tmux", "-S", job.notes["tmux"], "attach-session"]
    prepare = _entering(quote(job.attempt), quote(job.layout.job(job.parent_id)), folder)
    session = Session(
        prepare, command, request.secret_values(tracker.connector.settings), f"{job.attempt}/attended"
    )
    try:
        status = session.attend(place.remote(tracker), job.layout.root, attendant)
    except NotYet:
        if (job := following.reread(tracker, job)).is_over or "end" in job.notes:
            cause = f"{job.id} ended under the session, as {job.notes.get('end', job.state)}"
            raise ProvisionError(cause, f"see `provision explain {job.id}`") from None
        raise
    return Visit(tracker.name, place.node, folder, status, job)


def _entering(attempt: str, job_folder: str, start_in: str) -> str:
    return f". {attempt}/variables\n. {job_folder}/surroundings.sh\ncd {quote(start_in)} || exit"


def _release(tracker: Tracker, job: UserJob, status: int) -> UserJob:
    """If the link is down, the job notices by itself that it has been left."""
    with suppress(NotYet):
        tracker.remote_at(job.home).run(f"write_file {quote(f'{job.attempt}/released')} {status}")
        return following.wait(tracker, job, RELEASE_WAIT_S)
    return job
