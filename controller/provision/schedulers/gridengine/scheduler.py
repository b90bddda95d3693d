"""Grid Engine, as a Scheduler."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any

from provision.config.settings import Settings
from provision.core.errors import TemporaryError, UsageError, last_line
from provision.core.jobs import Allocation, JobSpec, JobStatus, NativeOptions, Resources, array_tasks
from provision.core.records import Record
from provision.schedulers import sizes
from provision.schedulers.attempts import ATTEMPT_FUNCTIONS
from provision.schedulers.base import Directives, Node, Partition, SchedulerContext
from provision.schedulers.gridengine import options as qsub
from provision.schedulers.gridengine.facts import GridSite, parse_site
from provision.schedulers.gridengine.qstat import IN_ERROR, QstatEntry, parse_qacct, parse_qstat, queued_jobs
from provision.schedulers.qsub.allocator import Place
from provision.schedulers.qsub.options import count_in, seconds_in
from provision.schedulers.qsub.scheduler import (
    SETUP_JOB_FUNCTIONS,
    SHARED_FUNCTIONS,
    QsubScheduler,
)
from provision.schedulers.status import AttemptState, QueuedJob, status_in_queue
from provision.ssh.remote import Remote
from provision.ssh.script import Output, quote, script

_FUNCTIONS = f"{SHARED_FUNCTIONS}\n{script(__file__, 'library.sh')}"
_READY = f"{_FUNCTIONS}\nuse_qsub\n"
_NOT_PASSED_ON = ("-t", "-tc", "-wd", "-cwd", "-terse", "-clear")
_LEFT_IN_QUEUE = "after exit status 100 it holds up what waits for it, until `provision cancel`"


class GridEngine(QsubScheduler):
    name, title = "gridengine", "Grid Engine"
    dialect, functions, first_index, starts_login_shell = qsub.DIALECT, _FUNCTIONS, 1, False
    directive = qsub.DIALECT.prefix
    log_variables = MappingProxyType(
        {"$JOB_ID": "%A", "$TASK_ID": "%a", "$SGE_TASK_ID": "%a", "$HOSTNAME": "%N"}
    )
    node_script = (
        f"job_number=$JOB_ID JOB_CPUS=${{NSLOTS-}} NODE_FACTS=queue_node=$HOSTNAME\n{SETUP_JOB_FUNCTIONS}"
    )
    job_id_variables = ("JOB_ID",)
    site: GridSite

    @classmethod
    def facts_query(cls, settings: Settings) -> str:
        playbook = settings.playbook
        chosen, gpu = playbook.scheduler == cls.name, playbook.gridengine.gpu_resource
        return script(__file__, "facts.sh", IS_CHOSEN=chosen, GPU_RESOURCE=gpu)

    @classmethod
    def detect(cls, context: SchedulerContext, facts: Output) -> "GridEngine | None":
        playbook, said = context.settings.playbook, facts.section("gridengine-complexes")
        if said.endswith("qconf failed"):
            hint = "run this again later; where Grid Engine is not to be used, set `scheduler: ssh`"
            cause = f"Grid Engine does not answer: {last_line(said.removesuffix('qconf failed'))}"
            raise TemporaryError(cause, hint, "scheduler")
        section = playbook.gridengine
        site = parse_site(facts, section.gpu_resource, section.memory_resource)
        if site.queues:
            return cls(context, section, site)
        if said:
            cause = f"Grid Engine on {context.remote.name} has no queue that you can use"
            raise UsageError(
                cause, "ask for access; where it is not to be used, set `scheduler: ssh`", "scheduler"
            )
        if playbook.scheduler:
            hint = "check that `host` is the login node, or load its module in env.modules"
            raise UsageError(f"there is no Grid Engine on {context.remote.name}", hint, "scheduler")
        return None

    def read_allocation(self, options: NativeOptions) -> Allocation:
        return qsub.read_allocation(options, self.site)

    def _hosts_in(self, options: NativeOptions) -> Collection[str]:
        return qsub.hosts_in(options, self.site)

    def _environment(self, queue: Partition) -> str | None:
        named = self.context.settings.playbook.gridengine.parallel_environment
        offered = self.site.environments
        with_gpus = [
            name for each, name in offered.items() if each in self.site.queues and self.site.queues[each].gpus
        ]
        return named or (
            offered.get(queue.name) if queue.name else max(with_gpus, key=with_gpus.count, default=None)
        )

    def _places(self, queues: list[Partition], nodes: set[str]) -> list[Place]:
        """A job that names no queue may start in any."""
        if not queues[1:]:
            return super()._places(queues, nodes)
        limit = max(queues, key=lambda each: seconds_in(each.time_limit) or float("inf")).time_limit
        return super()._places([Partition("", False, True, limit, self.site.nodes)], nodes)

    def _with_size(self, options: NativeOptions, size: Resources, queue: Partition) -> NativeOptions:
        return qsub.with_size(options, size, self.site, self._environment(queue))

    def _usual_size(self, size: Resources, queue: Partition) -> Resources:
        site, memory = self.site, size.memory_mib
        has_cpus = self._environment(queue) and not (size.gpus and site.is_for_each_slot(site.gpu_resource))
        if site.memory_resource == "h_vmem" and size.gpus:  # CUDA does not start in less
            memory = max(memory or 0, sizes.MIB_PER_GPU)
        return replace(
            size, cpus=size.cpus if has_cpus else None, memory_mib=memory if site.memory_resource else None
        )

    def _needs_queue(self, size: Resources, queue: Partition) -> bool:
        """Grid Engine chooses among all of them, which will do unless that leads to other GPUs."""
        return bool(size.gpus) and not {node.name for node in self.site.nodes if node.gpus} <= {
            node.name for node in queue.nodes
        }

    def _on_nodes(self, options: NativeOptions, nodes: Sequence[Node], queue: Partition) -> NativeOptions:
        if selector := self.site.selector_for(nodes, queue):
            return options | {f"-l {name}": value for name, value in selector.items()}
        hosts = "|".join(node.name for node in nodes)
        own = options.get("-l hostname")
        return options | {"-l hostname": f"({own})&({hosts})" if own else hosts}

    def _conduct(self, spec: JobSpec, options: NativeOptions, indexes: range) -> NativeOptions:
        """No -notify is added: its USR1 before a suspension reaches every process, and would kill the program."""
        options = {name: value for name, value in options.items() if name not in _NOT_PASSED_ON}
        added: NativeOptions = {"-j": "y"} | self.mail_to(spec, options)
        if spec.array:
            added["-t"] = f"{indexes[0]}-{indexes[-1]}:{indexes.step}"
            added |= {"-tc": at_once} if (at_once := spec.array.partition("%")[2]) else {}
        return options | added

    def directives(self, spec: JobSpec) -> Directives:
        """Of two -hold_jid, qsub would keep one."""
        found = super().directives(spec)
        own = spec.allocation.options.get("-hold_jid")
        return replace(found, command=f"{script(__file__, OWN_HOLDS=own)}\n{found.command}")

    def _supervisor_settings(self, spec: JobSpec) -> dict[str, Any]:
        options = spec.allocation.options
        return {
            "takes_notices": bool({"-notify", "-l s_rt"} & {*options}),
            "spread_gpus": qsub.spread_gpus(options, self.site),
        }

    def validate(self, spec: JobSpec) -> None:
        options = self._conduct(replace(spec, array=None), spec.allocation.options, range(0))
        words = quote(["-w", "v", "-b", "y", *self.dialect.as_words(options), "true"])
        output = self.context.remote.run(f'{_READY}eval "set -- "{words}\nlimited 60 qsub "$@" 2>&1')
        if output.status:
            raise self.refusal(output.text)

    @staticmethod
    def array_variables(array: str) -> dict[str, int]:
        tasks = array_tasks(array)
        step = tasks[1] - tasks[0] if tasks[1:] else 1
        return {"SGE_TASK_FIRST": tasks[0], "SGE_TASK_LAST": tasks[-1], "SGE_TASK_STEPSIZE": step}

    @staticmethod
    def read_queue(output: Output) -> dict[str, QueuedJob] | None:
        return queued_jobs(output)

    @staticmethod
    def read_accounting(remote: Remote, ids: list[str]) -> dict[str, JobStatus] | None:
        """qacct reads a file that may hold years, so it gets little time."""
        numbers = sorted({each.partition("_")[0] for each in ids})[-5:]
        asked = (f"limited 10 qacct -j {quote(number)} 2>/dev/null" for number in numbers)
        return parse_qacct(remote.run(_READY + "\n".join(asked)).text)

    @staticmethod
    def status(job: AttemptState) -> JobStatus:
        """A script that exits with 100 stays in the queue, to hold up what depends on it."""
        if job.queued and job.queued.status.reason_code == IN_ERROR and job.attempt.exit_code == 100:
            return replace(job.attempt.status, reason=_LEFT_IN_QUEUE)
        return status_in_queue(job)

    @staticmethod
    def lingers(status: JobStatus) -> bool:
        return status.reason == _LEFT_IN_QUEUE

    @staticmethod
    def is_held(reason_code: str) -> bool:
        return "h" in reason_code

    @staticmethod
    def cancel_script(scheduler_id: str, folder: str) -> str:
        values = script(__file__, "cancel.sh", ID=scheduler_id.replace("_", "."), JOB_FOLDER=folder)
        return f"{ATTEMPT_FUNCTIONS}\n{_READY}{values}"

    @staticmethod
    def hold_script(scheduler_id: str) -> str:
        return f"{_READY}limited 60 qhold {quote(scheduler_id)}"

    @staticmethod
    def release_script(scheduler_id: str) -> str:
        return f"{_READY}limited 60 qrls {quote(scheduler_id)}"

    @staticmethod
    def enter_script(notes: Mapping[str, str], options: NativeOptions) -> str:
        values = {
            "HOST": notes["host"],
            "NUMBER": notes["slurm_id"],
            "INDEX": notes.get("index") or "undefined",
        }
        return f"{SHARED_FUNCTIONS}\n{script(__file__, 'enter.sh', HAS_SLOTS='-pe' in options, **values)}"

    def _entries(self, user: str) -> list[QstatEntry]:
        said = self.context.remote.run(
            f"{_READY}limited 40 qstat -xml -r -u {quote(user)} && echo answered"
        ).text
        if (entries := parse_qstat(said.strip())) is None:
            raise TemporaryError("Grid Engine does not answer", "run this again later", "scheduler")
        return entries

    def _gpus_of(self, entry: QstatEntry) -> int:
        gpu = self.site.gpu_resource
        return entry.requested(gpu) * (
            (count_in(entry["slots"]) or 1) if self.site.is_for_each_slot(gpu) else 1
        )

    def free_gpus(self, node: str | None = None) -> list[Record]:
        """A job that names no queue waits in all of them."""
        waiting = [
            each for each in self._entries("*") if each["state"] in ("qw", "Rq") and self._gpus_of(each)
        ]
        named = [re.findall(r"<hard_req_queue>([^<@]*)", each.xml) for each in waiting]
        counts = Counter(name for names in named for name in names or self.site.queues)
        return replace(self._site_now(), waiting=counts).rows()

    def everyones_jobs(self) -> list[Record]:
        return [
            {
                "slurm_id": each["JB_job_number"] + (f"_{each['tasks']}" if each["tasks"] else ""),
                "user": each["JB_owner"],
                "name": each["JB_name"],
                "state": each.status().state,
                "partition": each["queue_name"].partition("@")[0] or each["hard_req_queue"],
                "nodes": each["queue_name"].partition("@")[2],
                "gpus": self._gpus_of(each),
            }
            for each in self._entries("*")
        ]

    def live_ids(self) -> set[str]:
        return {each["JB_job_number"] for each in self._entries(self.context.user)}
