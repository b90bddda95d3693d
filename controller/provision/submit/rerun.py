"""`provision rerun`: an earlier job's code, environment and command, as a new job."""

import posixpath
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from provision.cluster.cluster import Cluster
from provision.cluster.shared_root import note_separate_home
from provision.config.schema import Project
from provision.config.validation import checked
from provision.core import cluster_state, records
from provision.core.errors import ProvisionError, UsageError
from provision.core.formatting import some
from provision.core.frozen import frozen
from provision.core.jobs import Resources
from provision.core.records import Record
from provision.core.safe_text import is_name
from provision.environments.repeating import image_misfit, kept_misfit, repeat_env
from provision.jobs.job import JobInfo
from provision.jobs.kept import KeptJob, read_kept
from provision.jobs.tracker import Tracker
from provision.schedulers import syntax
from provision.schedulers.batch_script import BatchScript
from provision.submit.pending import pending_submit
from provision.submit.plan import Origin, Plan, fitting_env, new_id, plan_job
from provision.submit.program import Program
from provision.submit.provenance import Provenance
from provision.submit.recipe import lasting_keys
from provision.submit.request import Request
from provision.submit.staging import cautions, send_all
from provision.submit.submission import Submission
from provision.submit.submit import launch_once, record_job
from provision.transfer.kept_snapshot import KeptSnapshot, kept_files

_OF_ONE_SITE = {"partition": None, "node": None, "account": None, "qos": None, "gpu_type": None}
_SUBMIT_ANEW = "check out its code, and submit it anew"


@frozen
class Original:
    tracker: Tracker
    kept: KeptJob
    tasks: list[int] | None  # those to repeat, unless all
    is_ours: bool  # of the project that the user works in

    @property
    def job(self) -> JobInfo:
        return self.kept.job

    @property
    def submitted_to(self) -> str:
        """Clusters that share a home see each other's jobs, so the one that found it may be another."""
        known = (name for name, ids in cluster_state.with_jobs().items() if self.job.parent_id in ids)
        return next(known, self.tracker.connector.settings.reference)

    @property
    def project_keys(self) -> Record:
        return lasting_keys(checked(self.kept.recipe["project"], Project))

    @property
    def flags(self) -> Record:
        """Those that stood for keys of a playbook."""
        given = self.job.record["settings"]
        return {
            "job": {
                "stop_if_idle": given["stop-if-idle"],
                "stop_if_diverged": given["stop-if-diverged"] is not None,
            }
        }


def read_original(tracker: Tracker, job: JobInfo, only_failed: bool) -> Original:
    if job.role or job.record["request"]["smoke_s"]:
        raise UsageError(
            f"{job.id} is a {job.role or 'smoke test'}, and no experiment", "name a job of `submit`"
        )
    kept = read_kept(tracker, job)
    if not kept.recipe:
        raise UsageError(
            f"{job.id} is from an earlier release, which kept too little to repeat it", _SUBMIT_ANEW
        )
    if job.record["snapshot"] and not kept.is_code_whole:
        raise UsageError(
            f"the code of {job.id} has been removed from {tracker.name}, or edited there", _SUBMIT_ANEW
        )
    chosen = [each for each in job.tasks or [job] if not only_failed or (each.is_over and not each.succeeded)]
    if not chosen:
        raise UsageError(f"nothing of {job.id} has failed", "leave out --failed to repeat it all the same")
    whole = next((each for each in tracker.read() if each.id == job.parent_id), job)
    tasks = [each.task for each in chosen if each.task is not None]
    return Original(tracker, kept, tasks or None, whole.is_ours is not False)


def rerun(
    cluster: Cluster, original: Original, news: Request, on_submitted: Callable[[JobInfo, Submission], object]
) -> JobInfo:
    """`news` holds the flags that were given this time."""
    job, is_same_cluster = original.job, cluster.settings.name == original.tracker.name
    # With a shared home, its files are there already, and its partition and account still are not.
    is_same_site = (
        is_same_cluster
        and original.submitted_to == original.tracker.connector.settings.reference
        and job.scheduler.name == cluster.scheduler.name
    )
    request = _request(original, news, is_same_cluster, is_same_site)
    program = _program(original, is_same_cluster)
    left_out: list[str] = []
    if not is_same_site or news.resources.partition not in (None, job.resources.partition):
        request, program, left_out = _for_elsewhere(request, program, not is_same_site)
    with pending_submit(cluster.settings, request, f"{job.id} {original.tasks}") as pending:
        node = pending.earlier.get("node") or request.resources.node
        request = replace(request, resources=replace(request.resources, node=node))
        job_id = pending.earlier.get("job") or new_id(request, program)
        plan = plan_job(cluster, request, program, job_id, origin=_origin(cluster, original, is_same_cluster))
        _check_secrets(plan, job)
        note_separate_home(cluster, plan.cluster)
        warnings = [*cautions(plan), *plan.cluster.scheduler.directives(plan.spec).warnings]
        if left_out:
            warnings.append(f"left out, as chosen for other hardware: {' '.join(left_out)}")
        if kept_env := original.kept.env:
            is_same_root = is_same_cluster and plan.cluster.layout == job.layout
            if is_same_root:
                plan = fitting_env(plan, partial(kept_misfit, plan.cluster, kept_env), is_final=False)
            there = replace(plan.cluster, secrets=plan.secrets)
            env = repeat_env(there, kept_env, job.env_version, is_same_root, _gpus(plan, job, is_same_site))
            if env.is_container:
                plan = fitting_env(plan, partial(image_misfit, there, env.name, env.versions), is_final=True)
            warnings += [each for each in plan.allocation.warnings if each not in warnings]
            plan, warnings = replace(plan, env=env), warnings + env.warnings
        if program.folder:
            warnings.append(f"it runs the code in {program.folder} as that is now")
        new, submission = launch_once(send_all(plan, warnings), pending)
        record_job(cluster, request, new)
        on_submitted(new, submission)
        pending.settle()
    return new


def _request(original: Original, news: Request, is_same_cluster: bool, is_same_site: bool) -> Request:
    job = original.job
    before = Request.from_record(job.record["request"])
    earlier_work = records.decode(original.kept.files.get("work.json", "")).get("from")
    if earlier_work and not is_same_cluster:
        raise UsageError(
            f"{job.id} started from another job's outputs, which are on its cluster", "rerun it there"
        )
    # The record is the cluster's word, and must not choose which of this machine's secrets are sent.
    secrets, env_files = cluster_state.secret_flags(original.submitted_to, job.parent_id)
    return replace(
        before,
        name=news.name or before.name,
        resources=_resources(job, news.resources, is_same_site),
        mail=None,
        after=[],
        after_any=[],
        start_from=earlier_work and posixpath.basename(posixpath.dirname(earlier_work)),
        parallel=news.parallel or before.parallel,
        monitor=before.monitor and news.monitor,
        secrets=sorted({*news.secrets, *(secrets if not news.env_files else ())}),
        env_files=news.env_files or [each for each in env_files if Path(each).is_file()],
    )


def _resources(job: JobInfo, news: Resources, is_same_site: bool) -> Resources:
    asked, given = (
        job.asked_for,
        {name: value for name, value in vars(news).items() if value not in (None, ())},
    )
    if not job.record["request"]["script"]:  # the default depends on the site
        asked = replace(asked, gpus=job.record["gpus"])
    memory = None if news.gpus == 0 else asked.gpu_memory_mib or job.resources.gpu_memory_mib
    asked = replace(asked, gpu_memory_mib=memory)
    if not is_same_site:
        asked = replace(asked, **_OF_ONE_SITE)  # type: ignore[arg-type]
    elif news.gpu_memory_mib:  # wherever that is to be had
        asked = replace(asked, gpu_type=None, partition=None, node=None)
    elif not memory and given.keys().isdisjoint(("partition", "gpus", "gpu_type", "node")):
        # The default may have changed.
        asked = replace(
            asked, partition=asked.partition or job.resources.partition, node=asked.node or job.home
        )
    if "partition" in given or news.gpus == 0:
        asked = replace(asked, gpu_type=None, node=None)
    return replace(asked, **given)


def _program(original: Original, is_same_cluster: bool) -> Program:
    stored = original.kept.recipe["program"]
    program = Program(**stored | {"batch": stored["batch"] and BatchScript(**stored["batch"])})
    if program.folder and not is_same_cluster:
        raise UsageError(f"{original.job.id} ran a script that is on its cluster", "rerun it there")
    return program


def _for_elsewhere(
    request: Request, program: Program, is_other_site: bool
) -> tuple[Request, Program, list[str]]:
    """A script's directives and the scheduler's own flags name things that are not there."""
    extra, left_out = syntax.words_for_elsewhere(request.resources.extra, is_other_site)
    if program.batch:
        options, lost = syntax.for_elsewhere(program.batch.options, is_other_site)
        program, left_out = replace(program, batch=replace(program.batch, options=options)), left_out + lost
    return replace(request, resources=replace(request.resources, extra=extra)), program, left_out


def _origin(cluster: Cluster, original: Original, is_same_cluster: bool) -> Origin:
    kept, record = original.kept, original.job.record
    if not (is_same_cluster or original.is_ours):
        raise UsageError(f"{original.job.id} is of the project {record['project']}", "run this in its folder")
    name, snapshot = record["project_name"] if is_same_cluster else cluster.claim_project(), None
    if name and not is_name(name):
        raise ProvisionError(f"the record of {original.job.id} is damaged", _SUBMIT_ANEW)
    if kept.manifest is not None:
        link = f"{original.job.layout.job(original.job.parent_id)}/code"
        source = original.tracker.remote_at(original.job.home)
        snapshot = KeptSnapshot(kept_files(kept), name, kept=kept.manifest, source=source, link=link)
    about = record["provenance"] | {"rerun_of": original.job.id, "packages_from": record["packages_from"]}
    files_to_copy = {name: text for name, text in kept.files.items() if name != "work.json"}
    return Origin(name, snapshot, Provenance(about, files_to_copy), original.tasks)


def _check_secrets(plan: Plan, job: JobInfo) -> None:
    if missing := sorted({*job.record.get("secret_names", [])} - plan.secrets.keys()):
        raise UsageError(
            f"{job.id} was given {some(missing)}, and no value is kept", "give --secret or --env-file"
        )


def _gpus(plan: Plan, job: JobInfo, is_same_site: bool) -> str:
    if not plan.allocation.gpus:
        return "none"
    now, then = plan.cluster.scheduler.directives(plan.spec).resources, job.resources
    is_same = is_same_site and then.gpus and (now.partition, now.node) == (then.partition, then.node)
    return "same" if is_same and not plan.allocation.pools else "other"
