"""PBS, as a Scheduler."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any

from provision.config.settings import Settings
from provision.core.errors import TemporaryError, UsageError, last_line
from provision.core.jobs import Allocation, JobSpec, JobStatus, NativeOptions, Resources
from provision.core.records import Record
from provision.schedulers.base import Directives, Node, Partition, SchedulerContext
from provision.schedulers.batch_script import BatchScript
from provision.schedulers.pbs import options as qsub
from provision.schedulers.pbs.facts import PbsSite, is_pbs, parse_site
from provision.schedulers.pbs.qstat import parse_history, parse_jobs, queued_jobs, status_of
from provision.schedulers.qsub.logs import job_name
from provision.schedulers.qsub.options import count_in, mebibytes_in
from provision.schedulers.qsub.scheduler import (
    SETUP_JOB_FUNCTIONS,
    SHARED_FUNCTIONS,
    QsubScheduler,
)
from provision.schedulers.qsub.site import only_on
from provision.schedulers.status import QueuedJob
from provision.ssh.remote import Remote
from provision.ssh.script import LIBRARY, Output, quote, script

_FUNCTIONS = f"{SHARED_FUNCTIONS}\n{script(__file__, 'library.sh')}"
_READY = f"{_FUNCTIONS}\nuse_qsub\nset -f\n"
_OF_ARRAY = ("-J", "-W max_run_subjobs")
_ATTACH = '. "${PBS_CONF_FILE:-/etc/pbs.conf}"; "$PBS_EXEC/bin/pbs_attach" -j "$0" -p $$ >/dev/null 2>&1; exec sh -s'


class Pbs(QsubScheduler):
    name, title = "pbs", "PBS"
    dialect, functions, first_index, starts_login_shell = qsub.DIALECT, _FUNCTIONS, 0, True
    directive = qsub.DIALECT.prefix
    log_variables = MappingProxyType({"^array_index^": "%a", "$PBS_JOBID": "%A", "$PBS_ARRAY_INDEX": "%a"})
    node_script = f"job_number=${{PBS_JOBID%%.*}} JOB_CPUS=${{NCPUS-}}\n{SETUP_JOB_FUNCTIONS}"
    job_id_variables = ("PBS_JOBID",)
    site: PbsSite

    @classmethod
    def facts_query(cls, settings: Settings) -> str:
        playbook = settings.playbook
        gpu = playbook.pbs.gpu_resource or "ngpus"
        return script(__file__, "facts.sh", IS_CHOSEN=playbook.scheduler == cls.name, GPU_RESOURCE=gpu)

    @classmethod
    def detect(cls, context: SchedulerContext, facts: Output) -> "Pbs | None":
        playbook, said, host = context.settings.playbook, facts.section("pbs-server"), context.remote.name
        otherwise = "where it is not to be used, set `scheduler: ssh`"
        if is_pbs(facts):
            if (site := parse_site(facts, playbook.pbs.gpu_resource or "ngpus")).queues:
                return cls(context, playbook.pbs, site)
            raise UsageError(
                f"PBS on {host} has no queue that you can use", f"ask for access; {otherwise}", "scheduler"
            )
        if said.endswith("qstat failed") and "usage" not in said:
            cause = f"PBS does not answer: {last_line(said.removesuffix('qstat failed'))}"
            raise TemporaryError(cause, f"run this again later; {otherwise}", "scheduler")
        if said:
            raise UsageError(f"{host} has Torque, which provision cannot submit to", otherwise, "scheduler")
        if playbook.scheduler:
            hint = "check that `host` is the login node, or load its module in env.modules"
            raise UsageError(f"there is no PBS on {host}", hint, "scheduler")
        return None

    def read_allocation(self, options: NativeOptions) -> Allocation:
        return qsub.read_allocation(options, self.site)

    def allocate(
        self, asked: Resources, defaults: Resources, batch: BatchScript | None, trial_s: int = 0
    ) -> Allocation:
        found = super().allocate(asked, defaults, batch, trial_s)
        queue = str(found.resources.partition)
        if found.gpus or not batch or trial_s or asked.gpus == 0:
            return found
        gpus = qsub.implied_gpus(found.options, self.site, queue)
        return replace(
            found, resources=replace(found.resources, gpus=gpus), env_partition=queue if gpus else None
        )

    def _queue_for(self, size: Resources, hosts: Collection[str] = ()) -> Partition:
        """What asks for no GPU goes where it would with qsub alone."""
        default = next((each for each in self.site.queues.values() if each.is_default), None)
        return (
            default
            if default and not (size.gpus or size.partition or self._named) and only_on(hosts, default).nodes
            else super()._queue_for(size, hosts)
        )

    def _needs_queue(self, size: Resources, queue: Partition) -> bool:
        return not queue.is_default

    def _usual_size(self, size: Resources, queue: Partition) -> Resources:
        most = self.site.largest[queue.name]
        cpus, memory = count_in(most.get("ncpus")), mebibytes_in(most.get("mem"))
        return replace(
            size,
            cpus=size.cpus and min(size.cpus, cpus or size.cpus),
            memory_mib=size.memory_mib and min(size.memory_mib, memory or size.memory_mib),
        )

    def _with_size(self, options: NativeOptions, size: Resources, queue: Partition) -> NativeOptions:
        return qsub.with_size(options, size, str(self.site.gpu_resource))

    def _on_nodes(
        self, options: NativeOptions, nodes: Sequence[Node], queue: Partition
    ) -> NativeOptions | None:
        values = self.site.selector_for(nodes, queue) or ({} if nodes[1:] else {"host": nodes[0].name})
        return qsub.with_node_resources(options, values, str(self.site.gpu_resource)) if values else None

    def _conduct(self, spec: JobSpec, options: NativeOptions, indexes: range) -> NativeOptions:
        """An array cannot have just one task, and qsub keeps only the last -v."""
        variables = _variables(options) + [
            f"PROVISION_INDEX={each}" for each in indexes[:1] if len(indexes) == 1
        ]
        options = {
            name: value
            for name, value in options.items()
            if name not in (*_OF_ARRAY, "-k", "-z") and not name.startswith("-v ")
        }
        added: NativeOptions = {"-j": "oe"} | self.mail_to(spec, options)
        if spec.array and indexes[1:]:
            at_once = count_in(spec.array.partition("%")[2]) or len(indexes)
            added |= {"-J": f"{indexes[0]}-{indexes[-1]}:{indexes.step}", "-r": "y"}
            added |= {"-W max_run_subjobs": str(at_once)} if at_once < len(indexes) else {}
        return options | added | ({"-v": ",".join(variables)} if variables else {})

    def _supervisor_settings(self, spec: JobSpec) -> dict[str, Any]:
        return {"spread_gpus": qsub.spread_gpus(spec.allocation.options, str(self.site.gpu_resource))}

    def directives(self, spec: JobSpec) -> Directives:
        found, given = super().directives(spec), spec.allocation.options
        once = self._conduct(replace(spec, array=None), given | {"-N": job_name(spec)}, range(0))
        again = {name: value for name, value in once.items() if name not in ("-v", "-h", "-a", "-e")}
        values = script(
            __file__,
            queued=f"{spec.folder}/queued.sh",
            START_IN=spec.start_in,
            OPTIONS=self.qsub_words(spec, again),
            OWN_VARIABLES=",".join(_variables(given)),
        )
        return replace(
            found,
            command=f"{script(__file__, OWN_DEPEND=given.get('-W depend'))}\n{found.command}",
            files={
                **found.files,
                "again.sh": "\n".join([LIBRARY, _FUNCTIONS, values, script(__file__, "again.sh")]),
            },
        )

    @staticmethod
    def array_variables(array: str) -> dict[str, int]:
        return {}

    @staticmethod
    def read_queue(output: Output) -> dict[str, QueuedJob] | None:
        return queued_jobs(output.section("pbs-queue"))

    @staticmethod
    def read_accounting(remote: Remote, ids: list[str]) -> dict[str, JobStatus] | None:
        """A task may have been a job of its own."""
        names = {name for each in ids for name in (each.partition("_")[0], f"{each.replace('_', '[')}]")}
        wanted = sorted(name for name in names if name.isdigit() or "[" in name)
        found = parse_history(remote.run(f"{_READY}job_records -x {shlex.join(wanted)}").text)
        return {
            each: status for each in ids if (status := found.get(each) or found.get(each.partition("_")[0]))
        }

    @staticmethod
    def is_held(reason_code: str) -> bool:
        return reason_code in ("H", "W")

    @staticmethod
    def cancel_script(scheduler_id: str, folder: str) -> str:
        index = scheduler_id.partition("_")[2]
        job_folder = folder.rpartition("_")[0] if index else folder
        return _READY + script(__file__, "cancel.sh", JOB_FOLDER=job_folder, INDEX=index)

    @staticmethod
    def hold_script(scheduler_id: str) -> str:
        return _on_job_or_array("qhold", scheduler_id)

    @staticmethod
    def release_script(scheduler_id: str) -> str:
        return _on_job_or_array("qrls", scheduler_id)

    @staticmethod
    def enter_script(notes: Mapping[str, str], options: NativeOptions) -> str:
        command = shlex.join(["sh", "-c", _ATTACH, notes["pbs_job_id"]])
        return script(__file__, "enter.sh", HOST=notes["host"], COMMAND=command)

    def free_gpus(self, node: str | None = None) -> list[Record]:
        return self.capacity()

    def everyones_jobs(self) -> list[Record]:
        gpu = str(self.site.gpu_resource)
        said = self.context.remote.run(f"{_READY}{script(__file__, GPU_RESOURCE=gpu)}\njob_records").text
        return [
            {
                "slurm_id": number,
                "user": job.get("Job_Owner", "").partition("@")[0],
                "name": job.get("Job_Name"),
                "state": status_of(job).state,
                "partition": job.get("queue"),
                "nodes": ",".join(
                    dict.fromkeys(e.partition("/")[0] for e in job.get("exec_host", "").split("+"))
                ),
                "gpus": (count_in(job.get(f"Resource_List.{gpu}")) or 0)
                // (count_in(job.get("Resource_List.nodect")) or 1),
                "time": job.get("resources_used.walltime"),
                "reason": status_of(job).reason,
            }
            for (number, _), job in parse_jobs(said).items()
        ]

    def live_ids(self) -> set[str]:
        output = self.context.remote.run(f"{_READY}own_ids")
        if output.status:
            raise TemporaryError("PBS does not answer", "run this again later", "scheduler")
        return {name for each in output.text.split() for name in (each, str(count_in(each)))}


def _variables(options: NativeOptions) -> list[str]:
    named = ((name[3:], value) for name, value in options.items() if name.startswith("-v "))
    return [name if value is None else f"{name}={value}" for name, value in named]


def _on_job_or_array(command: str, number: str) -> str:
    return f"{_READY}limited 60 {command} {quote(number)} 2>/dev/null || limited 60 {command} {quote(number + '[]')}"
