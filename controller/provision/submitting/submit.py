"""`provision submit`: from a request to a job in the queue, exactly once."""

from collections.abc import Callable
from dataclasses import replace

from provision.cluster import Cluster
from provision.errors import BadInput, NeedsLogin, NotYet, ProvisionError
from provision.gpus.sharing import note_separate_home
from provision.laptop import clusters
from provision.monitoring.watching import watch_cluster
from provision.projects.checkout import known_id
from provision.requirements.wanted import Wanted
from provision.schedulers.slurm import Slurm
from provision.steps.agent import ensure_agent
from provision.submitting import launch
from provision.submitting.directives import directives_of
from provision.submitting.earlier_try import settle_earlier_try
from provision.submitting.intent import Intent, intent_for
from provision.submitting.plan import new_id
from provision.submitting.planning import plan_job
from provision.submitting.program import Program, find_program
from provision.submitting.readiness import JobEnv
from provision.submitting.request import Request
from provision.submitting.submission import Submission

# For a job that runs a program of ours, which can be made only once its node and its environment are known.
OwnProgram = Callable[[Cluster, JobEnv | None], Program]
_AGAIN = "run the same command again: it finds the job if it got through, and never submits it twice"


def submit(
    host: Cluster,
    request: Request,
    wanted: Wanted,
    program_on: OwnProgram | None = None,
    announce: Callable[[Submission], None] = lambda submission: None,
) -> Submission:
    """Until it has been announced, the same request finds the same job: nobody has heard of it yet."""
    with intent_for(host.settings.reference, request) as intent:
        program = (
            Program(["true"], folder=host.layout.root) if program_on else find_program(request, host.remote)
        )
        if intent.earlier.get("node"):
            request = replace(request, node=intent.earlier["node"])
        job_id = intent.earlier.get("job") or new_id(request, program)
        plan, _, warnings = plan_job(host, request, program, wanted, job_id, dry_run=False)
        if program_on:
            plan = replace(plan, program=program_on(plan.placement.cluster, plan.env))
        directives = directives_of(plan)
        draft = Submission(plan, directives, [*warnings, *directives.warnings])
        for warning in draft.warnings:
            host.dialogue.tell("warning", warning)
        note_separate_home(host, plan.placement.cluster)
        submission = _send(draft, intent)
        clusters.remember_job(
            host.settings.reference, submission.plan.id, request.mail, known_id(host.settings.checkout)
        )
        if request.monitor:
            watch_cluster(host)
        announce(submission)
        intent.settle()
    return submission


def rehearse(host: Cluster, request: Request, wanted: Wanted) -> Submission:
    """A dry run. What a script asks for in vain is one more warning, so that all its faults show at once."""
    program = find_program(request, host.remote)
    job_id, estimate, refusal = new_id(request, program), None, None
    try:
        plan, directives, warnings = plan_job(host, request, program, wanted, job_id, dry_run=True)
        estimate = launch.estimate(plan, directives)
        directives = directives_of(plan)  # the site may have wanted another form
    except BadInput as error:
        if not program.batch or request.options or request.gpus or request.gpu_type:
            raise
        plan, directives, warnings = plan_job(
            host, request, program, wanted, job_id, dry_run=True, unchecked=True
        )
        refusal = error.cause
        warnings.append(f"it would be refused: {error.cause}; {error.hint}")
    return Submission(
        plan, directives, warnings + directives.warnings, True, estimate=estimate, refusal=refusal
    )


def _send(draft: Submission, intent: Intent) -> Submission:
    plan, cluster = draft.plan, draft.plan.placement.cluster
    code, sent = launch.send_code(plan)
    agent_folder, _ = ensure_agent(cluster, dry_run=False)
    if intent.earlier:
        takes_it_up, job = settle_earlier_try(cluster, intent.earlier, plan.contents)
        if job:
            return replace(draft, slurm_id=job.slurm_id, found_as=job.state)
        if not takes_it_up:
            plan = replace(plan, id=new_id(plan.request, plan.program))
            draft = replace(draft, plan=plan, directives=directives_of(plan))
    intent.declare(plan.id, plan.placement.node, plan.contents)
    try:
        draft = _launch(draft, code, agent_folder)
    except (NotYet, NeedsLogin) as error:
        error.hint = _AGAIN
        raise
    except ProvisionError:
        intent.settle()
        raise
    return replace(draft, sent=sent)


def _launch(draft: Submission, code: str | None, agent_folder: str, may_learn: bool = True) -> Submission:
    cluster = draft.plan.placement.cluster
    try:
        with cluster.dialogue.step("Submitting"):
            return replace(draft, slurm_id=launch.launch(draft.plan, draft.directives, code, agent_folder))
    except launch.Refused as refusal:
        scheduler, said = cluster.scheduler, str(refusal)
    if may_learn and isinstance(scheduler, Slurm) and scheduler.policy.learn(draft.directives.request, said):
        return _launch(
            replace(draft, directives=directives_of(draft.plan)), code, agent_folder, may_learn=False
        )
    raise scheduler.refusal(said)
