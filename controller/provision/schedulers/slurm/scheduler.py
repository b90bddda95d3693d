"""Slurm, as a Scheduler."""

import copy
import posixpath
import re
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from provision.config.settings import Settings
from provision.core import records
from provision.core.errors import ProvisionError, TemporaryError, UsageError
from provision.core.jobs import Allocation, JobSpec, JobStatus, NativeOptions, NodePool, Resources
from provision.core.records import Record
from provision.schedulers.base import Directives, Scheduler, SchedulerContext, WaitingJob, usual_log
from provision.schedulers.batch_script import BatchScript
from provision.schedulers.pools import gpu_pools, merged_by_type, site_pools
from provision.schedulers.slurm import allocation, availability, directives, idle
from provision.schedulers.slurm import options as sbatch
from provision.schedulers.slurm.access import closed_partitions
from provision.schedulers.slurm.any_gpu import AnyGpu
from provision.schedulers.slurm.commands import FUNCTIONS, ask_queue, slurm_script
from provision.schedulers.slurm.options import Options
from provision.schedulers.slurm.partitions import Partitions
from provision.schedulers.slurm.refusals import refusal_error
from provision.schedulers.slurm.sinfo import parse_maintenance, parse_restarts, parse_sinfo, sinfo_error
from provision.schedulers.slurm.site_policy import SitePolicy, Verdict
from provision.schedulers.slurm.site_rules import SbatchRequest, stated_rules
from provision.schedulers.slurm.squeue import parse_sacct, parse_squeue, queued_jobs
from provision.schedulers.status import QueuedJob
from provision.ssh.remote import Remote
from provision.ssh.script import Output, quote, script
from provision_agent.supervisor.schedulers.log_patterns import fill_pattern

ACCESS_TIMEOUT_S = 150
# A job's record is the cluster's word, so no other option of it is given to sbatch again.
_BEAR_ON_PLACE = {
    "partition",
    "nodelist",
    "constraint",
    "account",
    "qos",
    "time",
    "mem",
    "cpus-per-task",
    "nodes",
}
_BEAR_ON_PLACE |= {*sbatch.GPU_OPTIONS}


class Slurm(Scheduler):
    name, title = "slurm", "Slurm"
    node_script = script(__file__, "node.sh")
    job_id_variables = ("SLURM_ARRAY_JOB_ID", "SLURM_JOB_ID")

    def __init__(self, context: SchedulerContext, facts: Output) -> None:
        super().__init__(context)
        self._site, self._remote = context.settings.playbook.slurm, context.remote
        self.all_partitions, self._restarts = parse_sinfo(facts.section("sinfo")), parse_restarts(facts)
        self.partitions = Partitions(self._remote, self._site, self.all_partitions)
        self.partition = self.partitions.for_gpus
        path, rules = context.layout.rules(self.name), records.decode(facts.section("rules"))
        self._policy = SitePolicy(self._remote, self._site, context.ui, path, rules)
        self._pools: list[NodePool] | None = None
        self._access: dict[str | None, Output] = {}  # by account

    @classmethod
    def facts_query(cls, settings: Settings) -> str:
        return slurm_script("sinfo.sh", "facts.sh", HIDDEN=None)

    @classmethod
    def detect(cls, context: SchedulerContext, facts: Output) -> "Slurm | None":
        playbook = context.settings.playbook
        if parse_sinfo(facts.section("sinfo")):
            return cls(context, facts)
        if error := sinfo_error(facts.section("sinfo")):
            hint = "run this again later; where Slurm is not to be used, set `scheduler: ssh`"
            raise TemporaryError(f"Slurm does not answer: {error}", hint, "scheduler")
        if playbook.scheduler or playbook.slurm.partition:
            hint = "check that `host` is the login node, or load Slurm's module in env.modules"
            raise UsageError(f"there is no Slurm on {context.remote.name}", hint, "scheduler")
        return None

    def in_partition(self, partition: str) -> "Slurm":
        view = copy.copy(self)
        view.partitions = copy.copy(self.partitions)
        view.partition = view.partitions.for_gpus = partition
        return view

    def in_pools(self, pools: Sequence[NodePool]) -> "Slurm":
        view = copy.copy(self)
        view._pools = merged_by_type(pools)
        return view

    def allocate(
        self, asked: Resources, defaults: Resources, batch: BatchScript | None, trial_s: int = 0
    ) -> Allocation:
        excluded = self.context.excluded
        return allocation.allocate(self.partitions, self._site, asked, defaults, batch, trial_s, excluded)

    def allocate_among(
        self,
        pools: Sequence[NodePool],
        asked: Resources,
        defaults: Resources,
        batch: BatchScript | None,
        trial_s: int = 0,
        dry_run: bool = False,
    ) -> Allocation:
        policy = self._policy
        refusals: list[str] = []

        def request_of(given: Allocation) -> SbatchRequest:
            return self._request(JobSpec("test", "test", "/", "/", given, is_script=bool(batch)))[0]

        def test(allocations: Sequence[Allocation]) -> list[Verdict]:
            requests = [policy.form_of(request_of(each)) for each in allocations]
            closed = [self._closed(each).get(each.get("partition") or "") for each in requests]
            answers = iter(
                policy.test_each([each for each, why in zip(requests, closed, strict=True) if not why])
            )
            verdicts = [Verdict(refusal=why) if why else next(answers) for why in closed]
            refusals.extend(each.refusal for each in verdicts if each.refusal and each.refusal not in closed)
            return verdicts

        def attempt() -> Allocation:
            rules, excluded = [*policy.learned, *stated_rules(self._site)], self.context.excluded
            among = AnyGpu(
                self.partitions, self._site, rules, excluded, test, self.refusal, asked, defaults, batch
            )
            return among.allocate(pools, trial_s, by_type=dry_run)

        try:
            return attempt()
        except UsageError:
            if not refusals:
                raise
            # From an ordinary job: a partition that is closed to the user must not be taken for a rule of the site's.
            usual = self.allocate(Resources(1, account=asked.account, qos=asked.qos), Resources(), None)
            if not policy.learn(request_of(usual), refusals[0], keep=not dry_run):
                raise
        return attempt()

    def _closed(self, options: Options) -> dict[str, str]:
        if (account := options.get("account")) not in self._access:
            self._access[account] = self._remote.run(
                slurm_script("access.sh", ACCOUNT=account), ACCESS_TIMEOUT_S
            )
        return closed_partitions(self._access[account], options.get("qos"))

    def allocate_setup(self, asked: Resources, pool: NodePool | None, stated: Resources) -> Allocation:
        return allocation.allocate_setup(self.partitions, self._site, asked, pool, stated)

    def directives(self, spec: JobSpec) -> Directives:
        """The options go on the command line, where neither SBATCH_* variables nor directives can override them."""
        request, logs, warnings = self._request(spec)
        options, given = self._policy.form_of(request), spec.allocation
        recorded = self._policy.form_of(self._with_sites_facts(given.options, given.chosen))
        has_own_logs = _has_pattern_in_folder(logs)
        return Directives(
            replace(
                sbatch.read_allocation(options).resources,
                gpus=given.gpus,
                gpu_memory_mib=given.resources.gpu_memory_mib,
            ),
            {name: value for name, value in given.options.items() if name == "partition"} | recorded,
            slurm_script("login_sbatch.sh", "sbatch.sh", OPTIONS=sbatch.as_words(options)),
            logs[0],
            logs[1],
            [directives.header_line(*each) for each in options.items()],
            [] if has_own_logs else sorted({*map(posixpath.dirname, logs)}),
            supervisor=directives.supervisor_settings(spec) | {"own_logs": logs * has_own_logs},
            mail=options.get("mail-user"),
            warnings=warnings,
        )

    def _request(self, spec: JobSpec) -> tuple[SbatchRequest, list[str], list[str]]:
        """With its logs, and warnings."""
        options, shape, warnings = directives.job_options(spec, self.context)
        logs = directives.log_patterns(spec, options, self.context.user)
        if _has_pattern_in_folder(logs):
            options.pop("error", None)
            options |= {"output": usual_log(spec), "open-mode": "append"}
        request = self._with_sites_facts(spec.allocation.options, spec.allocation.chosen)
        partition = self.all_partitions.get(options.get("partition") or "")
        if not spec.needs_partition and partition and partition.is_default and "partition" in request.chosen:
            del options["partition"]
        return replace(request, options=options, chosen=request.chosen | shape), logs, warnings

    def _with_sites_facts(self, options: Options, chosen: frozenset[str]) -> SbatchRequest:
        """A partition that the playbook names is the user's choice, unless the playbook also has it left out."""
        if not chosen:
            return SbatchRequest(options)
        site, partition = self._site, str(options["partition"])
        is_named = partition in (site.partition, site.cpu_partition, site.smoke_partition)
        if is_named and "partition" not in site.omit:
            chosen -= {"partition"}
        wanted = (sbatch.gpu_request(options) or (0, None))[0]
        avoided = idle.nodes_in(options.get("exclude")) if "exclude" not in chosen else set()
        nodes = [node for node in self.partitions.nodes(partition) if node.name not in avoided]
        types = Counter(name for node in nodes for name, count in node.gpus.items() if count >= wanted)
        usual = types.most_common(1)[0][0] if types else None
        return SbatchRequest(options, chosen, usual, self.partitions.longest_s(partition))

    def refusal(self, said: str) -> ProvisionError:
        return refusal_error(said, self._policy.accounts)

    def validate(self, spec: JobSpec) -> str | None:
        if not (said := re.search(r"to start at (\S+) .*?(on nodes .*)", self._test(spec))):
            return None
        is_timestamp = re.fullmatch(r"[0-9]{1,11}", said[1])
        moment = time.strftime("%Y-%m-%d %H:%M", time.localtime(int(said[1]))) if is_timestamp else said[1]
        return f"{moment} {said[2]}"

    def start_time(self, spec: JobSpec) -> int | None:
        said = re.search(r"to start at ([0-9]{1,11}) ", self._test(spec))
        return int(said[1]) if said else None

    def _test(self, spec: JobSpec) -> str:
        policy, request = self._policy, self._request(spec)[0]
        output = policy.test(policy.form_of(request))
        if output.status and policy.learn(request, output.text, keep=False):
            output = policy.test(policy.form_of(request))
        if output.status:
            raise self.refusal(output.text)
        return output.text

    def alternatives(self, jobs: Sequence[WaitingJob]) -> list[list[Resources]]:
        """Slurm's estimate for a new job knows nothing of backfill, so it only confirms that one would be taken."""
        if not any(map(idle.is_judged, jobs)):
            return [[] for _ in jobs]
        report = idle.parse_idle(self._remote.run(slurm_script("idle.sh")))
        found = [
            idle.changes_to_start(job, self.all_partitions.values(), report) if idle.is_judged(job) else []
            for job in jobs
        ]
        tests = [
            {name: value for name, value in options.items() if name in _BEAR_ON_PLACE}
            for changes in found
            for _, options in changes
        ]
        verdicts = self._policy.test_each(tests)
        is_taken = iter(
            not verdict.refusal and options["partition"] not in self._closed(options)
            for options, verdict in zip(tests, verdicts, strict=True)
        )
        return [[change for change, _ in changes if next(is_taken)] for changes in found]

    def learn(self, spec: JobSpec, said: str) -> bool:
        return self._policy.learn(self._request(spec)[0], said)

    def learned_rules(self) -> list[str]:
        return [*map(str, self._policy.learned)]

    def forget_rules(self) -> None:
        self._policy.forget()

    @staticmethod
    def read_queue(output: Output) -> dict[str, QueuedJob] | None:
        queue = parse_squeue(output.section("squeue"))
        return None if queue is None else queued_jobs(queue)

    @staticmethod
    def read_accounting(remote: Remote, ids: list[str]) -> dict[str, JobStatus] | None:
        numbers = sorted({each.partition("_")[0] for each in ids})
        said = remote.run(slurm_script("sacct.sh", IDS=",".join(numbers))).section("sacct")
        return parse_sacct(said) if said.endswith("answered") else None

    @staticmethod
    def waits_for_room(reason_code: str) -> bool:
        return reason_code.startswith(("Resources", "Priority", "ReqNodeNotAvail", "Nodes required"))

    @staticmethod
    def log_path(pattern: str, name: str, scheduler_id: str | None, task: int | None, is_array: bool) -> str:
        number, index = (scheduler_id or "").partition("_")[0], "" if task is None else str(task)
        return fill_pattern(pattern, {"j": "" if is_array else number, "A": number, "a": index, "x": name})

    @staticmethod
    def cancel_script(scheduler_id: str, folder: str) -> str:
        return f"{FUNCTIONS}\nuse_slurm\nlimited 60 scancel {quote(scheduler_id)}"

    @staticmethod
    def hold_script(scheduler_id: str) -> str:
        return f"{FUNCTIONS}\nuse_slurm\nlimited 60 scontrol uhold {quote(scheduler_id)}"

    @staticmethod
    def release_script(scheduler_id: str) -> str:
        return f"{FUNCTIONS}\nuse_slurm\nlimited 60 scontrol release {quote(scheduler_id)}"

    @staticmethod
    def defer_script(scheduler_id: str, seconds: int) -> str:
        change = f"JobId={quote(scheduler_id)} StartTime=now{f'+{seconds}' if seconds else ''}"
        return f"{FUNCTIONS}\nuse_slurm\nlimited 60 scontrol update {change}"

    @staticmethod
    def enter_script(notes: Mapping[str, str], options: NativeOptions) -> str:
        return slurm_script("step.sh", NUMBER=notes["slurm_job_id"], OPTIONS=sbatch.whole_node_step(options))

    def free_gpus(self, node: str | None = None) -> list[Record]:
        return availability.free_gpus(self._remote, self.all_partitions.values(), with_queue=True)

    def capacity(self) -> list[Record]:
        return availability.free_gpus(self._remote, self.all_partitions.values(), with_queue=False)

    def everyones_jobs(self) -> list[Record]:
        return availability.everyones_jobs(self._remote)

    def node_problems(self) -> dict[str, str | None]:
        with_gpus = [each for each in self.all_partitions.values() if each.gpus and not self._site.partition]
        partitions = with_gpus or self.partitions.named(self.partitions.for_gpus)
        problems: dict[str, str | None] = {}
        for each in sorted(partitions, key=lambda each: each.is_up):
            problem = None if each.is_up else "in a partition that is down"
            problems |= {node.name: problem if node.in_service else node.state for node in each.nodes}
        return problems

    def pools(self) -> list[NodePool]:
        if self._pools is not None:
            return self._pools
        name = self.partitions.for_gpus
        nodes = {node.name: node for node in self.partitions.nodes(name) if node.gpus}
        return gpu_pools(name, [*nodes.values()])

    def all_pools(self) -> list[NodePool]:
        return site_pools(self.all_partitions.values())

    def live_ids(self) -> set[str]:
        queue = availability.live_entries(ask_queue(self._remote, "read_queue"))
        return {entry.job_number for entry in queue}

    def maintenance(self) -> list[tuple[int, int, str]]:
        return parse_maintenance(ask_queue(self._remote, "limited 40 scontrol -o show reservation").text)

    def accounts(self) -> tuple[list[str], list[str]]:
        lines = self._remote.run(slurm_script("accounts.sh")).section("accounts").splitlines()
        rows = [line.split("|") for line in lines if "|" in line]
        allowed = {qos for row in rows for qos in row[1].split(",") if qos}
        return sorted({row[0] for row in rows}), sorted(allowed)

    def restarted_at(self, probe_id: str) -> int:
        return self._restarts.get(probe_id, 0)


def _has_pattern_in_folder(logs: list[str]) -> bool:
    """Slurm makes no folder for a log, and fails the job without a word. The supervisor can, as it starts."""
    return any("%" in posixpath.dirname(log) for log in logs)
