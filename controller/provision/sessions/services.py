"""`provision open`: Jupyter, TensorBoard and Visdom, each a job that a tunnel leads to."""

import re
from dataclasses import replace
from typing import Any

from provision.cluster.client import Client
from provision.cluster.cluster import Cluster
from provision.config import schema
from provision.core import records
from provision.core.errors import TemporaryError, UsageError
from provision.environments.install.tools import ensure_tool
from provision.environments.job_env import JobEnv
from provision.environments.offer import settings_with_offer
from provision.environments.requirements.spec import EnvSpec, read_env_spec
from provision.jobs.following import cancel
from provision.jobs.job import JobInfo
from provision.jobs.tracker import Tracker
from provision.sessions import tunnels
from provision.sessions.location import JobLocation, until_ready
from provision.sessions.payloads import launcher_files
from provision.sessions.run import environment_for
from provision.sessions.workspace import Workspace
from provision.ssh.script import quote
from provision.ssh.tunnel import FarEnd
from provision.submit.program import Program
from provision.submit.request import Request
from provision.submit.submit import submit
from provision.transfer import editors

USUAL_PORTS = {"jupyter": 8888, "tensorboard": 6006, "visdom": 8097, "code": 8080}
EDITOR_LABEL = "(editor)"  # no command is shown so: its brackets would be quoted
LOGIN_NODE_LIMIT_S = 7 * 86400
INSTALL_WAIT_S = 600


def service_name(job: JobInfo) -> str | None:
    """An editor's job holds an allocation as a shell's does."""
    return "code" if job.role == "shell" and job.record["command"] == EDITOR_LABEL else job.role


def services(tracker: Tracker) -> list[JobInfo]:
    return [job for job in tracker.read(recent=True) if service_name(job) in USUAL_PORTS and not job.is_over]


def open_service(
    client: Client, request: Request, env: dict[str, Any], port: int | None, wait_s: int | None
) -> tunnels.OpenTunnel:
    """The one that is running already, if there is one."""
    settings = settings_with_offer(client, lambda: request.use_env and request.role == "jupyter", env=env)
    env_spec = read_env_spec(settings.playbook.env, client.workdir)
    with client.open(settings) as cluster:
        return _open(cluster, request, env_spec, port, wait_s)


def _open(
    cluster: Cluster, request: Request, env_spec: EnvSpec, port: int | None, wait_s: int | None
) -> tunnels.OpenTunnel:
    tracker, name = cluster.tracker, str(request.role)
    job = next((job for job in services(tracker) if _serves(job, request)), None)
    if job:
        cluster.ui.tell("note", f"{job.id} is there already; `provision open stop {job.id}` ends it.")
        if name == "jupyter":
            seen_from = cluster.on_node(job.home) if job.home else cluster
            Workspace.prepared(seen_from, seen_from.remote, request)
    else:
        job = tracker.reread([_start(cluster, request, env_spec)])[0]
    return connect(tracker, until_ready(tracker, job, wait_s, is_ours_to_end=False), port)


def connect(tracker: Tracker, job: JobInfo, port: int | None) -> tunnels.OpenTunnel:
    place, name = JobLocation.of(tracker, job), str(service_name(job))
    said = records.decode(place.remote(tracker).run(f"cat {quote(f'{job.attempt}/service.json')}").text)
    if not is_announcement(said):
        raise TemporaryError(f"{job.id} does not say where it listens", "run this again")
    if name == "visdom" and said["path"] == "/":
        tracker.ui.tell("warning", "with no token, every user of the cluster can read and change these plots")
    far_end = FarEnd(place.node, place.hop, job.layout.root, said["address"])
    about = {"name": name, "job": job.id, "path": said["path"]}
    return tunnels.open_tunnel(tracker, place.login, far_end, about, port, USUAL_PORTS[name])


def is_announcement(said: records.Record) -> bool:
    """Its path ends a URL that the browser opens, and the daemon keeps its address."""
    match said:
        case {"path": str(path), "address": str() | [str(), int()]}:
            return bool(re.fullmatch(r"/[\w/?=]{0,200}", path, re.ASCII))
    return False


def stop_services(tracker: Tracker, word: str) -> list[JobInfo]:
    running = services(tracker)
    doomed = [job for job in running if word in (service_name(job), job.id, "all")]
    if word in ("code", "jupyter"):  # each project has its own, which may hold unsaved work
        for job in (job for job in doomed if job.is_ours is False):
            tracker.ui.tell("note", f"{job.id} is another project's; `provision open stop {job.id}` ends it.")
        doomed = [job for job in doomed if job.is_ours is not False]
    if not doomed and word not in (*USUAL_PORTS, "all"):
        raise UsageError(
            f"nothing called '{word}' is open on {tracker.name}", "`provision open list` shows what is"
        )
    ended = [cancel(tracker, job) for job in doomed]
    tunnels.close_tunnels(lambda tunnel: tunnel["job"] in [job.id for job in doomed])
    for job in doomed:
        editors.pull_edits_of(tracker, job)
    return ended


def _serves(job: JobInfo, request: Request) -> bool:
    if job.role != request.role or job.role == "visdom":
        return job.role == request.role
    return job.record["request"]["command"] == request.command and (
        bool(job.is_ours) or job.role == "tensorboard"
    )


def _start(cluster: Cluster, request: Request, env_spec: EnvSpec) -> JobInfo:
    name = str(request.role)
    if name != "jupyter":
        request, cluster = _as_companion(request, cluster, env_spec)

    def program_on(there: Cluster, env: JobEnv | None) -> Program:
        python, files = (
            ensure_tool(there, name, env.name if env else None, INSTALL_WAIT_S),
            launcher_files(name),
        )
        folder = there.layout.root
        if name == "jupyter":
            folder = Workspace.prepared(there, there.remote, request).folder
        return Program(
            [python, "-Es", next(iter(files)), *request.command], folder=folder, files=files, label=name
        )

    return submit(cluster, request, env_spec, program_on)


def _as_companion(request: Request, cluster: Cluster, env_spec: EnvSpec) -> tuple[Request, Cluster]:
    """It needs no GPU, and the size that the project gives its jobs is not for it."""
    asked = replace(request.resources, gpus=0)
    uses_env = not cluster.settings.playbook.env.container and bool(
        environment_for(cluster, request, env_spec)
    )
    cluster = replace(cluster, settings=cluster.settings.changed(job=schema.JobSection()))
    if cluster.settings.playbook.services_on == "login":
        cluster, asked = (
            cluster.without_queue(),
            replace(asked, time_s=LOGIN_NODE_LIMIT_S if asked.time_s is None else asked.time_s),
        )
    elif asked.cpus is None and asked.memory_mib is None:
        asked = replace(asked, cpus=1, memory_mib=4096)
    return replace(request, resources=asked, monitor=False, use_env=uses_env), cluster
