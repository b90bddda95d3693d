"""No scheduler: a job is a detached process, which outlives a cut link and takes its turn at its node's GPUs."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from provision.core.errors import ProvisionError, UsageError, last_line
from provision.core.jobs import Allocation, GpuChoice, JobSpec, JobState, JobStatus, NodePool, Resources
from provision.core.records import Record
from provision.schedulers.base import Directives, Scheduler, WaitingJob, usual_log
from provision.schedulers.batch_script import BatchScript
from provision.schedulers.direct import nodes
from provision.schedulers.slurm import options as sbatch
from provision.schedulers.slurm.directives import with_paths_expanded
from provision.schedulers.slurm.options import Options
from provision.schedulers.slurm.squeue import pending
from provision.schedulers.status import AttemptState
from provision.ssh.remote import Remote
from provision.ssh.script import quote, script

# Users bring sbatch's options and scripts here too.
_HONOURED = {"time", "array", "job-name", "nodes", "ntasks", "chdir", *sbatch.GPU_OPTIONS}
_NO_FREE_GPU = "first in the queue, waiting for a GPU to come free; --gpus 0 runs without one"


class Direct(Scheduler):
    name, title, has_queue = "direct", "no scheduler", False

    def allocate(
        self, asked: Resources, defaults: Resources, batch: BatchScript | None, trial_s: int = 0
    ) -> Allocation:
        options = sbatch.requested(asked, defaults, batch.options if batch else None)
        _refuse_what_needs_a_queue(asked, options)
        stated = sbatch.read_allocation(options)
        with self.context.ui.step("Looking for free GPUs"):
            found = nodes.survey(self.context, asked.node)
        count = sbatch.wanted_gpus(asked, defaults, options, bool(batch))
        gpu_type = asked.gpu_type or stated.resources.gpu_type
        memory = asked.gpu_memory_mib
        if count is None:
            has_gpus = not batch and any(node.cards for node in found)
            count = stated.gpus if sbatch.gpu_request(options) else int(bool(gpu_type or memory) or has_gpus)
        excluded = self.context.excluded if count else {}
        node = nodes.choose_node(found, count, gpu_type, bool(asked.node), excluded, memory)
        cards = node.fitting(gpu_type, memory)
        unheeded = ", ".join(f"--{name}" for name in options if name not in _HONOURED)
        warnings = [
            node.name in excluded
            and f"{node.name} is excluded, and used all the same: {excluded[node.name]}",
            unheeded and f"{node.name} has no scheduler to apply {unheeded}",
            node.reserved and f"{node.name} is reserved: {node.reserved}",
            node.kills_at_logout
            and f"{node.name} ends your processes at logout, unless you run `loginctl enable-linger`",
            batch and "srun " in batch.commands and f"{batch.name} uses srun, and there is no Slurm here",
        ]
        return Allocation(
            Resources(
                0 if trial_s else count,
                gpu_type,
                time_s=stated.resources.time_s,
                node=node.name,
                gpu_memory_mib=memory,
            ),
            {"chdir": stated.chdir} if stated.chdir else {},
            fitting_gpus=[card.index for card in cards],
            choices=_choices(found, count, gpu_type, memory, node) if memory else [],
            warnings=[each for each in warnings if each],
            array=stated.array,
            chdir=stated.chdir,
        )

    def allocate_setup(self, asked: Resources, pool: NodePool | None, stated: Resources) -> Allocation:
        node = pool.nodes[0] if pool else None
        return Allocation(Resources(int(bool(pool)), time_s=asked.time_s, node=node))

    def directives(self, spec: JobSpec) -> Directives:
        given = spec.allocation
        paths, warnings = with_paths_expanded(given.options, self.context)
        if spec.mail and spec.mail_is_explicit:
            warnings.append(f"{given.resources.node} has no scheduler to send mail")
        if spec.requeues and not given.resources.time_s:
            warnings.append("with no --time and no scheduler, there is nothing to requeue it for")
        return Directives(
            given.resources,
            given.options,
            script(__file__, "start.sh"),
            usual_log(spec),
            usual_log(spec),
            [f"cd {quote(paths['chdir'])} || exit"] if given.chdir else [],
            files={"gpus.sh": nodes.gpu_script(self.context.layout)},
            supervisor={"fitting_gpus": given.fitting_gpus},
            warnings=warnings,
        )

    def refusal(self, said: str) -> ProvisionError:
        cause = f"could not start a job: {last_line(said)}"
        return ProvisionError(cause, "provision needs bash there", "shell")

    def alternatives(self, jobs: Sequence[WaitingJob]) -> list[list[Resources]]:
        """Only GPUs hold a job back here, and the first in a node's line holds back the rest."""
        found = nodes.survey(self.context)

        def elsewhere(job: WaitingJob) -> list[Resources]:
            own = job.resources
            return [
                Resources(gpu_type=name, node=node.name if node.name != own.node else None)
                for node in found
                if not node.reserved
                if node.awaited <= (own.gpus or 0) * (node.name == own.node)
                for name, free in Counter(card.name for card in node.cards if not card.holder).items()
                if free >= (own.gpus or 1)
            ]

        return [*map(elsewhere, jobs)]

    def all_pools(self) -> list[NodePool]:
        return [
            NodePool(f"{node.name}:{name}", (node.name,), name, (name,), gpus=count, memory_mib=memory)
            for node in nodes.survey(self.context)
            for (name, memory), count in Counter((card.name, card.memory_mib) for card in node.cards).items()
        ]

    def remote_for(self, spec: JobSpec) -> Remote:
        context, node = self.context, spec.allocation.resources.node
        return context.connector.to_node(node) if node and context.settings.playbook.nodes else context.remote

    @staticmethod
    def status(job: AttemptState) -> JobStatus:
        attempt, notes = job.attempt, job.attempt.notes
        is_requeued = notes.get("end") == "REQUEUED"
        if attempt.exit_code is not None and not is_requeued:
            return attempt.status
        if attempt.is_running and "began" in notes:
            return JobStatus(JobState.RUNNING)
        if attempt.is_running or is_requeued:
            status = pending(notes.get("waiting", ""))
            return replace(status, reason=_NO_FREE_GPU) if status.reason_code == "Resources" else status
        if job.is_cancelled:
            return JobStatus(JobState.CANCELLED)
        if job.parent and not notes:
            if job.parent.state == JobState.RUNNING:
                return pending("JobArrayTaskLimit")
            return job.parent if job.parent.state == JobState.PENDING else JobStatus(JobState.CANCELLED)
        if job.is_new and not notes:
            return pending("")
        return JobStatus(JobState.NODE_FAIL, reason="its node was restarted, or its processes were killed")

    def free_gpus(self, node: str | None = None) -> list[Record]:
        return [each.as_json() for each in nodes.survey(self.context, node)]

    def capacity(self) -> list[Record]:
        return [each for each in self.free_gpus() if not each["unreachable"]]

    def everyones_jobs(self) -> list[Record]:
        """All that shows of a job is the GPU that it holds."""
        found = nodes.survey(self.context)
        held = Counter((node.name, card.holder) for node in found for card in node.cards if card.holder)
        return [
            {"user": user, "state": JobState.RUNNING, "gpus": count, "nodes": node}
            for (node, user), count in held.items()
        ]

    def node_problems(self) -> dict[str, str | None]:
        found = nodes.survey(self.context) if self.context.settings.playbook.nodes else []
        return {node.name: node.unreachable and "unreachable" for node in found}


def _choices(
    found: list[nodes.BareNode], gpus: int, gpu_type: str | None, memory_mib: int, chosen: nodes.BareNode
) -> list[GpuChoice]:
    choices = []
    for node in sorted(found, key=lambda node: node is not chosen):
        if len(cards := node.fitting(gpu_type, memory_mib)) >= gpus:
            start = (
                int(time.time()) if node.spare(gpu_type, memory_mib) >= gpus and not node.reserved else None
            )
            why = node.reserved if node is not chosen else None
            choices += [GpuChoice(None, node.name, card.name, card.memory_mib, start, why) for card in cards]
    return [*dict.fromkeys(choices)]


def _refuse_what_needs_a_queue(asked: Resources, options: Options) -> None:
    if sbatch.node_count(options) > 1:
        raise UsageError("a job on several nodes needs Slurm", "use several GPUs of one node, with --gpus")
    for name in options:
        if name in ("hold", "begin", "dependency"):
            raise UsageError(f"--{name} needs Slurm", "--after JOB works without it")
        if name in sbatch.options_of(asked) and not sbatch.is_known(f"--{name}"):
            raise UsageError(f"there is no --{name} here", "the program's own options go after --")
