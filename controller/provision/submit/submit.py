"""From a request to a job in the queue, exactly once: plan, stage, submit, record."""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module

from provision.cluster.cluster import Cluster
from provision.cluster.shared_root import note_separate_home
from provision.core import cluster_state
from provision.core.errors import LoginError, ProvisionError, TemporaryError, UsageError
from provision.core.formatting import some
from provision.core.jobs import Resources
from provision.core.threads import in_background
from provision.environments.requirements.spec import EnvSpec
from provision.jobs import launch
from provision.jobs.handover import MOVABLE_FILE
from provision.jobs.job import JobInfo
from provision.projects.checkout import known_id
from provision.schedulers import syntax
from provision.submit.pending import PendingSubmit, pending_submit, settle_earlier_try
from provision.submit.plan import new_id, plan_job
from provision.submit.program import Program, find_program
from provision.submit.request import Request
from provision.submit.staging import OwnProgram, Staged, stage, with_env
from provision.submit.submission import Submission

_AGAIN = "run the same command again: it finds the job if it got through, and never submits it twice"
_NEEDED_AFTER = (
    "provision.metrics.runs.store",
    "provision.metrics.watching",
    "psutil",
    "http.client",
    "encodings.idna",
)


def submit(
    cluster: Cluster,
    request: Request,
    env_spec: EnvSpec,
    program_on: OwnProgram | None = None,
    on_submitted: Callable[[JobInfo, Submission], object] = lambda *_: None,
    is_movable: bool = False,
) -> JobInfo:
    """Until `on_submitted` has returned, the same request finds the same job: nobody has heard of it yet."""
    with pending_submit(cluster.settings, request) as pending:
        program = (
            Program(["true"], folder=cluster.layout.root) if program_on else find_program(request, cluster)
        )
        request = replace(
            request,
            resources=replace(request.resources, node=pending.earlier.get("node") or request.resources.node),
        )
        plan = plan_job(cluster, request, program, pending.earlier.get("job") or new_id(request, program))
        note_separate_home(cluster, plan.cluster)
        staged = stage(plan, env_spec, program_on)
        in_background(lambda: [*map(import_module, _NEEDED_AFTER)])  # while the scheduler answers
        job, submission = launch_once(staged, pending, is_movable)
        record_job(cluster, request, job)
        on_submitted(job, submission)
        pending.settle()
    return job


def dry_run(cluster: Cluster, request: Request, env_spec: EnvSpec) -> Submission:
    """What a script asks for in vain is one more warning, so that all its faults show at once."""
    program = find_program(request, cluster)
    job_id, estimate, refusal = new_id(request, program), None, None
    try:
        plan, warnings = with_env(
            plan_job(cluster, request, program, job_id, dry_run=True), env_spec, dry_run=True
        )
        estimate = plan.cluster.scheduler.validate(plan.spec)
    except UsageError as error:
        if not program.batch or request.name or replace(request.resources, node=None) != Resources():
            raise
        unchecked = syntax.allocation_as_asked(request.resources, program.batch)
        plan, warnings = with_env(
            plan_job(cluster, request, program, job_id, True, unchecked), None, dry_run=True
        )
        refusal = error.cause
        warnings.append(f"it would be refused: {error.cause}; {error.hint}")
    submission = Submission.of(plan, plan.cluster.scheduler.directives(plan.spec), warnings)
    return replace(submission, estimate=estimate, refusal=refusal)


def launch_once(
    staged: Staged, pending: PendingSubmit, is_movable: bool = False
) -> tuple[JobInfo, Submission]:
    plan, cluster = staged.plan, staged.plan.cluster
    if pending.earlier:
        takes_it_up, job = settle_earlier_try(cluster, pending.earlier, plan.contents)
        if job:
            found = Submission.of(plan, cluster.scheduler.directives(plan.spec), staged.warnings, job)
            return job, replace(found, already_submitted=True)
        if not takes_it_up:
            plan = replace(plan, id=new_id(plan.request, plan.program))
    pending.declare(plan.id, plan.allocation.resources.node, plan.contents)
    usual = replace(staged, plan=plan).contents
    contents = replace(
        usual,
        files=lambda directives: (MOVABLE_FILE if is_movable else {}) | usual.files(directives),
        awaits=[*plan.dependencies.ok, *plan.dependencies.any],
    )
    try:
        with cluster.ui.step("Submitting"):
            launched = launch.launch(cluster.scheduler, plan.spec, contents)
    except (TemporaryError, LoginError) as error:
        error.hint = _AGAIN
        raise
    except ProvisionError:
        pending.settle()
        raise
    for awaited in launched.output.each("pinned"):
        cluster.ui.tell(
            "note", f"{awaited} now stays on {cluster.settings.name}, since this job depends on it."
        )
    own = {
        *cluster.settings.project.outputs,
        *plan.datasets,
        *(plan.snapshot.files.names if plan.snapshot else ()),
    }
    if shared := [name for name in launched.output.section("shared").splitlines() if name not in own]:
        cluster.ui.tell("note", f"Data from the project's folder: {some(shared)}")
    return launched.job, Submission.of(
        plan, launched.directives, staged.warnings, launched.job, staged.files_sent
    )


def record_job(cluster: Cluster, request: Request, job: JobInfo) -> None:
    cluster_state.remember_job(
        cluster.settings.reference,
        job.id,
        request.mail,
        known_id(cluster.settings.checkout),
        request.secrets,
        request.env_files,
    )
    if request.monitor:
        from provision.metrics.watching import watch_cluster

        watch_cluster(cluster)
