"""`submit --update`: swapping the code of a job that is still waiting."""

from dataclasses import replace
from pathlib import Path

from provision import records
from provision.cluster import Cluster
from provision.errors import BadInput
from provision.job_folder.spec import folder_script
from provision.jobs import following
from provision.jobs.finding import pick
from provision.jobs.tracker import Tracker
from provision.jobs.user_job import UserJob
from provision.remote.script import script
from provision.requirements.wanted import Wanted
from provision.submitting.directives import directives_of
from provision.submitting.job_script import code_files, program_files
from provision.submitting.launch import send_code
from provision.submitting.placement import Placement
from provision.submitting.plan import Earlier, Plan
from provision.submitting.planning import snapshot_for
from provision.submitting.program import find_program
from provision.submitting.readiness import ensure_env
from provision.submitting.request import Request
from provision.transfer.project_files import ProjectFiles

_TOO_LATE = "submit the new code as a new job; --from JOB starts it on this one's outputs"


def update(host: Cluster, word: str, news: Request, wanted: Wanted) -> UserJob:
    """The job keeps its place and its size. It gets the project as it is now, and a new command if one is given."""
    tracker = Tracker.of(host)
    job = pick(tracker.read(), word, tracker.name)
    if job.task is not None:
        raise BadInput("an array's tasks share their code", f"name the whole of it: {job.parent_id}")
    if job.state != "PENDING" or job.began or job.restarts:
        raise BadInput(f"{job.id} has already {'started' if job.began else 'ended'}", _TOO_LATE)
    plan = _plan_anew(host, job, news)
    cluster = plan.placement.cluster
    if job.record["env"] and news.use_env and not plan.program.brings_environment(job.record["options"]):
        placement = replace(plan.placement, cluster=cluster.with_env(job.record["env"]))
        plan = replace(plan, env=ensure_env(placement, wanted, dry_run=False))
    code, _ = send_code(plan)
    keys = ("command", "snapshot", "request", "env", "env_versions", "project_name")
    changed = {key: value for key, value in plan.as_record().items() if key in keys}
    files = (
        program_files(plan, directives_of(plan).options)
        | code_files(plan)
        | {"job.json": records.encode(job.record | changed)}
    )
    body = folder_script(cluster.layout.root, job.id, files, script(__file__, "update.sh", SNAPSHOT=code))
    if cluster.remote.run(body).check(f"update {job.id}").section("started"):
        raise BadInput(f"{job.id} started just now, and may have the old code or the new", _TOO_LATE)
    return following.reread(tracker, job)


def _is_in_project(script: str | None, files: ProjectFiles) -> bool:
    """The record is the cluster's word, and must not choose which of this machine's files are sent."""
    return files.project.is_whole and (
        not script
        or Path(script).resolve() in {(files.project.folder / name).resolve() for name in files.names}
    )


def _plan_anew(host: Cluster, job: UserJob, news: Request) -> Plan:
    record, request = job.record, Request(**job.record["request"])
    if news.script or news.command:
        request = replace(request, script=news.script, command=news.command)
    cluster = host.on_node(record["node"]) if host.settings.playbook.nodes else host
    if record["gpus"] and record["options"].get("partition"):
        cluster = cluster.in_partition(record["options"]["partition"])
    program = find_program(request, cluster.remote)
    snapshot = snapshot_for(cluster, request, program, cluster.projects.name)
    if snapshot and not (news.script or news.command) and not _is_in_project(request.script, snapshot.files):
        raise BadInput(
            f"{job.id} runs a file that is not part of a project", "give its script or command again"
        )
    place = snapshot.project.subfolder if snapshot else "."
    is_same_place = (place, program.folder) == (record["subfolder"], record["script_folder"])
    if not is_same_place or (snapshot and not cluster.projects.owns(record)):
        project = f"the project {record.get('project_name') or record['project']}/{record['subfolder']}"
        origin = record["script_folder"] or project.removesuffix("/.")
        raise BadInput(f"{job.id} was submitted from {origin}", "run this there")
    if program.batch and any(
        record["options"].get(name) != value for name, value in program.batch.options.items()
    ):
        cluster.dialogue.tell("warning", "the job keeps the #SBATCH options that it was queued with")
    placement = Placement(cluster, record["options"], record["gpus"], record["node"])
    name = cluster.claim_project() if snapshot else record.get("project_name")
    return Plan(job.id, request, program, placement, Earlier(), snapshot, None, None, project_name=name)
