"""`provision open code`: an allocation, with this machine's editor connected to it or code-server running in it."""

from dataclasses import replace
from typing import Any

from provision.cluster.client import Client
from provision.cluster.cluster import Cluster
from provision.core.errors import ProvisionError, last_line
from provision.core.frozen import frozen
from provision.core.records import Record
from provision.core.threads import poll
from provision.environments.install.tools import ensure_code_server
from provision.environments.job_env import JobEnv
from provision.environments.offer import settings_with_offer
from provision.environments.requirements.spec import EnvSpec, read_env_spec
from provision.jobs.job import JobInfo
from provision.jobs.tracker import Tracker
from provision.sessions import desktop
from provision.sessions.location import until_ready
from provision.sessions.payloads import code_server_launcher
from provision.sessions.services import EDITOR_LABEL, INSTALL_WAIT_S, connect, service_name, services
from provision.sessions.ssh_entry import NoSshd, prepare_node, ssh_entry
from provision.sessions.tunnels import OpenTunnel
from provision.sessions.workspace import Workspace
from provision.ssh import daemon_client
from provision.ssh.script import Output, script
from provision.submit.program import Program
from provision.submit.request import Request
from provision.submit.submit import submit
from provision.transfer import editors

SERVER_WAIT_S = 180


@frozen
class OpenEditor:
    listing: Record
    desktop: desktop.DesktopEditor | None
    tunnel: OpenTunnel | None  # to code-server


def open_editor(
    client: Client,
    request: Request,
    env: dict[str, Any],
    choice: str | None,
    port: int | None,
    wait_s: int | None,
) -> OpenEditor:
    """In the project's allocation for it, if there is one already."""
    if editor := desktop.find_editor(choice):
        desktop.ensure_include(editor, client.ui)
    settings = settings_with_offer(client, lambda: request.use_env, env=env)
    env_spec = read_env_spec(settings.playbook.env, client.workdir)
    with client.open(settings) as cluster:
        tracker = cluster.tracker
        job = until_ready(tracker, _allocation(cluster, request, env_spec, not editor), wait_s, False)
        follow_edits(tracker, replace(job, is_ours=True))  # a job that is read by its id does not say
        about = {"name": "code", "job": job.id, "cluster": tracker.name, "node": job.notes["host"]}
        about["folder"] = job.start_in
        if editor:
            try:
                entry = ssh_entry(client, tracker, job)
                return OpenEditor(
                    about | {"editor": editor.command, "url": None, "ssh_entry": entry}, editor, None
                )
            except NoSshd as error:
                cluster.ui.tell("note", f"{error.cause}, so the editor opens in the browser.")
        _serve(_seen_by(cluster, job), tracker, job)
        tunnel = connect(tracker, job, port)
        return OpenEditor(about | tunnel.listing | {"editor": "browser", "ssh_entry": None}, None, tunnel)


def follow_edits(tracker: Tracker, job: JobInfo) -> None:
    if not editors.follow(tracker, job):
        way = f"`provision pull {job.id}`" if not job.role else "`provision pull NAME`, in that project,"
        tracker.ui.tell(
            "note", f"{job.id} does not work in this project's folder: {way} fetches edits made there."
        )
    elif not daemon_client.on_demand(tracker.ui):
        when = "when ssh disconnects, and at `provision open stop`"
        tracker.ui.tell("note", f"With no daemon, edits come back only {when}.")


def _allocation(cluster: Cluster, request: Request, env_spec: EnvSpec, needs_server: bool) -> JobInfo:
    tracker = cluster.tracker
    if job := next((job for job in services(tracker) if service_name(job) == "code" and job.is_ours), None):
        cluster.ui.tell("note", f"{job.id} is there already; `provision open stop {job.id}` ends it.")
        editors.pull_edits_of(tracker, job)
        there = _seen_by(cluster, job)
        Workspace.prepared(there, there.remote, request)
        return job

    def program_on(there: Cluster, _: JobEnv | None) -> Program:
        if needs_server:  # now, while no GPU is held
            ensure_code_server(there, INSTALL_WAIT_S)
        folder = Workspace.prepared(there, there.remote, request).start_in
        files = {"hold.sh": script(__file__, "hold.sh")}
        return Program(["bash", "hold.sh", "keep"], folder=folder, files=files, label=EDITOR_LABEL)

    return tracker.reread(
        [submit(cluster, replace(request, name=request.name or "code"), env_spec, program_on)]
    )[0]


def _seen_by(cluster: Cluster, job: JobInfo) -> Cluster:
    return cluster.on_node(job.home) if job.home else cluster


def _serve(cluster: Cluster, tracker: Tracker, job: JobInfo) -> None:
    """The job starts it, so that it lasts as long as the job and has its variables."""

    def ask(prefix: str | None = None) -> Output:
        launcher = prefix and code_server_launcher()
        body = script(__file__, "code_server.sh", ATTEMPT=job.attempt, PREFIX=prefix, LAUNCHER=launcher)
        return cluster.remote.run(body).check("start code-server")

    if ask().section("state") == "serving":
        return
    prefix = ensure_code_server(cluster, INSTALL_WAIT_S)
    with cluster.ui.step("Starting code-server"):
        prepare_node(tracker, job)
        ask(prefix)
        answer = poll(ask, lambda output: output.section("state"), SERVER_WAIT_S, 1)
    if answer.section("state") != "serving":
        hint = f"see {job.attempt}/code-server.log; `provision open stop {job.id}` ends the job"
        raise ProvisionError(f"code-server did not start: {last_line(answer.section('log'))}", hint)
