"""A pending job made ready on another cluster, from its own folder: nothing comes from the project as it is now."""

from dataclasses import replace

from provision.cluster.cluster import Cluster
from provision.core.errors import UsageError
from provision.core.frozen import frozen
from provision.environments.builds.request import TorchConstraints
from provision.environments.job_env import JobEnv
from provision.environments.readiness import ensure_env
from provision.environments.repeating import repeat_env
from provision.environments.requirements.spec import EnvSpec, PackageSet
from provision.environments.versions import finished_versions
from provision.jobs.kept import KeptJob
from provision.moves.journal import Candidate
from provision.schedulers.batch_script import BatchScript
from provision.ssh.remote import Remote
from provision.submit.plan import Origin, Plan, plan_job
from provision.submit.program import Program
from provision.submit.provenance import Provenance
from provision.submit.request import Request
from provision.submit.staging import Staged, send_all
from provision.transfer.kept_snapshot import KeptSnapshot, kept_files


@frozen
class PendingJob:
    kept: KeptJob
    remote: Remote  # where its folder is

    @property
    def request(self) -> Request:
        """The record is the cluster's word, and must not choose which of this machine's secrets are read."""
        record = self.kept.job.record
        asked = replace(Request.from_record(record["request"]), secrets=[], env_files=[])
        if self.program.batch:
            return asked
        return replace(asked, resources=replace(asked.resources, gpus=record["gpus"]))  # not a site's default

    @property
    def program(self) -> Program:
        stored = self.kept.recipe["program"]
        return Program(**stored | {"batch": stored["batch"] and BatchScript(**stored["batch"])})

    def plan_on(self, cluster: Cluster, project: str, secrets: dict[str, str]) -> Plan:
        job, manifest, files = self.kept.job, self.kept.manifest, self.kept.files
        if manifest is None or not self.kept.is_code_whole:
            raise UsageError(f"the code of {job.id} has been removed or edited", "submit it anew")
        snapshot = KeptSnapshot(
            kept_files(self.kept),
            project,
            kept=manifest,
            source=self.remote,
            link=f"{job.folder}/code",
        )
        about = job.record["provenance"] | {"packages_from": job.record["packages_from"]}
        provenance = Provenance(about, {name: text for name, text in files.items() if name != "work.json"})
        origin = Origin(project, snapshot, provenance, None)
        return replace(plan_job(cluster, self.request, self.program, job.id, origin=origin), secrets=secrets)

    def stage(self, plan: Plan, candidate: Candidate) -> Staged:
        return send_all(replace(plan, env=self._env(plan, candidate)), [])

    def _env(self, plan: Plan, candidate: Candidate) -> JobEnv | None:
        """The one that a submit to that cluster would have had, or else the job's packages built there."""
        if not (kept := self.kept.recipe["env"]):
            return None
        there, own, has_gpus = (
            replace(plan.cluster, secrets=plan.secrets),
            candidate.env,
            plan.allocation.gpus,
        )
        if own and (own["is_container"] or {*own["ids"]} <= finished_versions(there, own["name"]).keys()):
            is_same = own["partition"] == there.scheduler.partition and not there.node
            return repeat_env(
                there, own, None, True, "none" if not has_gpus else "same" if is_same else "other"
            )
        if there.settings.playbook.env.existing and not kept["is_container"]:  # nothing is built there
            as_it_is = EnvSpec(TorchConstraints(), None, PackageSet(), [])
            return ensure_env(there, bool(has_gpus), as_it_is, dry_run=False)
        return repeat_env(there, kept, None, False, "other" if has_gpus else "none")
