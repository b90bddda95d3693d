"""`submit --update`: swapping the code of a job that is still waiting."""

from dataclasses import replace

from provision.cluster.cluster import Cluster
from provision.core import records
from provision.core.errors import UsageError
from provision.core.jobs import JobState
from provision.environments.readiness import ensure_env
from provision.environments.requirements.spec import EnvSpec
from provision.jobs.finding import pick
from provision.jobs.handover import keep_here
from provision.jobs.job import JobInfo
from provision.jobs.launch import folder_writer
from provision.ssh.script import script
from provision.submit.job_files import code_files, program_files
from provision.submit.plan import Plan, seen_from
from provision.submit.program import find_program, snapshot_for
from provision.submit.provenance import read_provenance
from provision.submit.request import Request
from provision.submit.staging import send_code
from provision.transfer.project_files import ProjectFiles

_TOO_LATE = "submit the new code as a new job; --from JOB starts it on this one's outputs"


def update(cluster: Cluster, word: str, news: Request, env_spec: EnvSpec) -> JobInfo:
    """The job keeps its place and its size. It gets the project as it is now, and a new command if one is given."""
    tracker = cluster.tracker
    job = pick(tracker.read(), word, tracker.name)
    if job.task is not None:
        raise UsageError("an array's tasks share their code", f"name the whole of it: {job.parent_id}")
    if job.state != JobState.PENDING or job.began or job.restarts:
        raise UsageError(f"{job.id} has already {'started' if job.began else 'ended'}", _TOO_LATE)
    plan = _plan_anew(cluster, job, news)
    keep_here(tracker, job)
    there = plan.cluster
    if job.record["env"] and news.use_env and not plan.brings_environment:
        env = ensure_env(
            there.with_env(job.record["env"], job.record.get("settings", {}).get("container")),
            bool(plan.allocation.gpus),
            env_spec,
            dry_run=False,
        )
        plan = replace(plan, env=env)
    code, _ = send_code(plan)
    keys: tuple[str, ...] = (
        "command",
        "snapshot",
        "request",
        "env",
        "env_versions",
        "packages_from",
        "project_name",
    )
    keys += ("image", "provenance")
    changed = {key: value for key, value in plan.as_record().items() if key in keys}
    files = (
        program_files(plan, there.scheduler.directives(plan.spec))
        | code_files(plan)
        | {"job.json": records.encode(job.record | changed)}
    )
    body = f"{folder_writer(there.layout, job.id, files, code)}\n{script(__file__, 'update.sh')}"
    if there.remote.run(body).check(f"update {job.id}").section("started"):
        raise UsageError(f"{job.id} started just now, and may have the old code or the new", _TOO_LATE)
    return tracker.reread([job])[0]


def _is_in_project(script: str | None, files: ProjectFiles) -> bool:
    """The record is the cluster's word, and must not choose which of this machine's files are sent."""
    return files.project.is_whole and (
        not script
        or (files.project.folder / files.project.subfolder / script).resolve()
        in {(files.project.folder / name).resolve() for name in files.names}
    )


def _plan_anew(cluster: Cluster, job: JobInfo, news: Request) -> Plan:
    record, request = job.record, Request.from_record(job.record["request"])
    if news.script or news.command:
        request = replace(request, script=news.script, command=news.command)
    partition = (record["options"].get("partition") or job.resources.partition) if record["gpus"] else None
    allocation = replace(
        cluster.scheduler.read_allocation(record["options"]), resources=job.resources, env_partition=partition
    )
    there = seen_from(cluster, allocation)
    program = find_program(request, there)
    snapshot = snapshot_for(there, request, program, there.projects.name)
    if snapshot and not (news.script or news.command) and not _is_in_project(request.script, snapshot.files):
        raise UsageError(
            f"{job.id} runs a file that is not part of a project", "give its script or command again"
        )
    place = snapshot.project.subfolder if snapshot else "."
    is_same_place = (place, program.folder) == (record["subfolder"], record["script_folder"])
    if not is_same_place or (snapshot and not there.projects.owns(record)):
        project = f"the project {record.get('project_name') or record['project']}/{record['subfolder']}"
        origin = record["script_folder"] or project.removesuffix("/.")
        raise UsageError(f"{job.id} was submitted from {origin}", "run this there")
    if program.batch and any(
        record["options"].get(name) != value for name, value in program.batch.options.items()
    ):
        there.ui.tell("warning", "the job keeps the options that it was queued with, not its script's")
    name = there.claim_project() if snapshot else record.get("project_name")
    provenance = read_provenance(snapshot, news, there.settings)
    return Plan(
        job.id,
        request,
        program,
        there,
        allocation,
        snapshot=snapshot,
        project_name=name,
        provenance=provenance,
    )
