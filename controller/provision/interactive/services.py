"""`provision open`: Jupyter, TensorBoard and Visdom, each a job that a tunnel leads to."""

import re
from dataclasses import replace

from provision import records
from provision.cluster import Cluster
from provision.config import schema
from provision.errors import BadInput, NotYet
from provision.interactive import tunnels
from provision.interactive.payloads import launcher_files
from provision.interactive.places import Place, until_ready
from provision.interactive.running import environment_for
from provision.interactive.workplace import Workplace
from provision.jobs.cancel import cancel
from provision.jobs.finding import pick
from provision.jobs.tracker import Tracker
from provision.jobs.user_job import UserJob
from provision.remote.script import quote
from provision.remote.tunnel import FarEnd
from provision.requirements.wanted import Wanted
from provision.steps.tools import TOOLS, ensure_tool
from provision.submitting.program import Program
from provision.submitting.readiness import JobEnv
from provision.submitting.request import Request
from provision.submitting.submit import submit

USUAL_PORTS = {"jupyter": 8888, "tensorboard": 6006, "visdom": 8097}
LOGIN_NODE_LIMIT = "7-00:00:00"
INSTALL_WAIT_S = 600


def services(tracker: Tracker) -> list[UserJob]:
    return [job for job in tracker.read() if job.role in TOOLS and not job.is_over]


def open_service(
    host: Cluster, request: Request, wanted: Wanted, port: int | None, wait_s: int | None
) -> tuple[UserJob, tunnels.Opened]:
    """The one that is running already, if there is one. The request's command is the launcher's arguments."""
    tracker, name = Tracker.of(host), str(request.role)
    job = next((job for job in services(tracker) if _serves(job, request)), None)
    if job:
        host.dialogue.tell("note", f"{job.id} is there already; `provision open stop {job.id}` ends it.")
        if name == "jupyter":
            seen_from = host.on_node(job.home) if job.home else host
            Workplace.prepared(seen_from, seen_from.remote, request)
    else:
        job_id = _start(host, request, wanted)
        job = pick(tracker.read(job_id), job_id, tracker.name)
    job = until_ready(tracker, job, wait_s, is_ours_to_end=False)
    place = Place.of(tracker, job)
    said = records.decode(place.remote(tracker).run(f"cat {quote(f'{job.attempt}/service.json')}").text)
    if not is_announcement(said):
        raise NotYet(f"{job.id} does not say where it listens", "run this again")
    if name == "visdom" and said["path"] == "/":
        host.dialogue.tell(
            "warning", "with no token, every user of the cluster can read and change these plots"
        )
    far_end = FarEnd(place.node, place.hop, job.layout.root, said["address"])
    about = {"name": name, "job": job.id, "path": said["path"]}
    return job, tunnels.open_tunnel(tracker, place.login, far_end, about, port, USUAL_PORTS[name])


def is_announcement(said: records.Record) -> bool:
    """Its path ends a URL that the browser opens, and the daemon keeps its address."""
    match said:
        case {"path": str(path), "address": str() | [str(), int()]}:
            return bool(re.fullmatch(r"/[\w/?=]{0,200}", path, re.ASCII))
    return False


def stop_services(tracker: Tracker, word: str) -> list[UserJob]:
    running = services(tracker)
    doomed = [job for job in running if word in (job.role, job.id, "all")]
    if not doomed and word not in (*TOOLS, "all"):
        raise BadInput(
            f"nothing called '{word}' is open on {tracker.name}", "`provision open list` shows what is"
        )
    ended = [cancel(tracker, job) for job in doomed]
    tunnels.close_tunnels(lambda tunnel: tunnel["job"] in [job.id for job in doomed])
    return ended


def _serves(job: UserJob, request: Request) -> bool:
    if job.role != request.role or job.role == "visdom":
        return job.role == request.role
    return job.record["request"]["command"] == request.command and (
        bool(job.is_ours) or job.role == "tensorboard"
    )


def _start(host: Cluster, request: Request, wanted: Wanted) -> str:
    name = str(request.role)
    if name != "jupyter":
        request, host = _as_companion(request, host, wanted)

    def program_on(cluster: Cluster, env: JobEnv | None) -> Program:
        python, files = (
            ensure_tool(cluster, name, env.name if env else None, INSTALL_WAIT_S),
            launcher_files(name),
        )
        folder = cluster.layout.root
        if name == "jupyter":
            folder = Workplace.prepared(cluster, cluster.remote, request).folder
        return Program(
            [python, "-Es", next(iter(files)), *request.command], folder=folder, files=files, label=name
        )

    return submit(host, request, wanted, program_on=program_on).plan.id


def _as_companion(request: Request, host: Cluster, wanted: Wanted) -> tuple[Request, Cluster]:
    """It needs no GPU, and the size that the project gives its jobs is not for it."""
    request = replace(request, gpus=0, monitor=False, use_env=bool(environment_for(host, request, wanted)))
    settings = host.settings.changed(job=schema.Job())
    if settings.playbook.services_on == "login":
        settings = settings.changed(scheduler="ssh", nodes=[])
        request = replace(request, options={"time": LOGIN_NODE_LIMIT} | request.options)
    elif not request.options.keys() & {"cpus-per-task", "mem"}:
        request = replace(request, options={"cpus-per-task": "1", "mem": "4G"} | request.options)
    return request, replace(host, settings=settings)
