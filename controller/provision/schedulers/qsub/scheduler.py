"""A Scheduler that submits with qsub. A subclass spells its options, and reads its queue."""

import re
import shlex
import time
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from provision.core.errors import ProvisionError, TemporaryError, UsageError
from provision.core.jobs import JobSpec, NativeOptions, array_tasks
from provision.core.records import Record
from provision.schedulers.base import Directives
from provision.schedulers.batch_script import BatchScript
from provision.schedulers.direct.nodes import gpu_script
from provision.schedulers.qsub.allocator import Allocator
from provision.schedulers.qsub.logs import job_name, log_patterns
from provision.schedulers.qsub.site import QueueSite
from provision.ssh.script import script
from provision_agent.supervisor.schedulers.log_patterns import fill_pattern

FRESH_S = 5
SHARED_FUNCTIONS = script(__file__, "library.sh")
SETUP_JOB_FUNCTIONS = script(__file__, "node.sh")
_PASSING = re.compile(
    r"(?i)unable to (contact|send message)|cannot connect|timed? ?out|would exceed|maximum (number|of)"
)


class QsubScheduler(Allocator):
    queue_word = "queue"
    functions: ClassVar[str]  # sh: what qsub/library.sh says that a scheduler defines
    first_index: ClassVar[int]  # the lowest that an array's may be
    starts_login_shell: ClassVar[bool]
    log_variables: ClassVar[Mapping[str, str]]  # what its log paths may hold, and our placeholder for each

    @abstractmethod
    def _conduct(self, spec: JobSpec, options: NativeOptions, indexes: range) -> NativeOptions:
        """With what makes its array, mail and requeues happen."""

    def _supervisor_settings(self, spec: JobSpec) -> dict[str, Any]:
        return {}

    def read_script(self, data: bytes, name: str) -> BatchScript:
        return self.dialect.read_script(data, name)

    @classmethod
    def task_indexes(cls, tasks: Sequence[int]) -> range:
        """qsub takes one range. Other tasks are numbered from 1 for it, and get their own numbers on the node."""
        step = tasks[1] - tasks[0] if tasks[1:] else 1
        own = range(tasks[0], tasks[-1] + 1, step) if tasks and step > 0 else range(0)
        return own if [*own] == [*tasks] and own.start >= cls.first_index else range(1, len(tasks) + 1)

    def directives(self, spec: JobSpec) -> Directives:
        given = spec.allocation
        indexes = self.task_indexes(array_tasks(spec.array) if spec.array else [])
        logs = log_patterns(spec, self.context, self.log_variables)
        options = {name: value for name, value in given.options.items() if name not in ("-o", "-e", "-j")}
        options = self._conduct(spec, options | {"-N": job_name(spec)}, indexes)
        values = script(
            __file__, SCHEDULER=self.name, OPTIONS=self.qsub_words(spec, options), AFTER=spec.after_jobs
        )
        start = script(
            __file__,
            "queued.sh",
            provision_folder=spec.folder,
            provision_start_in=spec.start_in,
            provision_is_login=self.starts_login_shell,
        )
        return Directives(
            given.resources,
            given.options,
            f"{values}\n{self.functions}\n{script(__file__, 'submit.sh')}",
            logs[0],
            logs[1],
            [
                *self.dialect.header(options),
                *[f"cd {shlex.quote(given.chdir or '')} || exit"] * bool(given.chdir),
            ],
            files={"queued.sh": f"#!/bin/bash\n{start}", "gpus.sh": gpu_script(self.context.layout)},
            supervisor={"own_logs": logs, "indexes": [*indexes], "gpu_resource": self.site.gpu_resource}
            | self._supervisor_settings(spec),
            mail=options.get("-M"),
        )

    def qsub_words(self, spec: JobSpec, options: NativeOptions) -> list[str]:
        """Dependencies are added as it is submitted: only then is it known which jobs are still there."""
        passed = {name: value for name, value in options.items() if name not in ("-hold_jid", "-W depend")}
        return self.dialect.as_words(passed | {"-S": "/bin/bash", "-o": f"{spec.folder}/scheduler.log"})

    def mail_to(self, spec: JobSpec, options: NativeOptions) -> NativeOptions:
        address = (spec.mail if spec.mail_is_explicit else None) or options.get("-M") or spec.mail
        return {"-M": address, "-m": options.get("-m") or "a"} if address else {}

    def refusal(self, said: str) -> ProvisionError:
        lines = (line.strip().removeprefix("qsub: ") for line in said.partition("usage:")[0].splitlines())
        words = (
            " | ".join([line for line in lines if line not in ("", "Exiting.")][-6:]) or "it gave no reason"
        )
        if _PASSING.search(said):
            return TemporaryError(
                f"{self.title} takes no job just now: {words}", "run this again later", "scheduler"
            )
        hint = f"check its size, and {self.name}.queue, project, account, options and omit"
        return UsageError(f"{self.title} refused the job: {words}", hint, "scheduler")

    @staticmethod
    def log_path(pattern: str, name: str, scheduler_id: str | None, task: int | None, is_array: bool) -> str:
        index = "" if task is None else str(task)
        return fill_pattern(pattern, {"A": (scheduler_id or "").partition("_")[0], "a": index, "%": "%"})

    def capacity(self) -> list[Record]:
        return self._site_now().rows()

    def _site_now(self) -> QueueSite:
        """The daemon keeps a cluster's facts for longer than its GPUs stay free."""
        if time.monotonic() - self._read_at < FRESH_S:
            return self.site
        facts = self.context.remote.run(
            f"{SHARED_FUNCTIONS}\nuse_qsub\n{self.facts_query(self.context.settings)}"
        )
        if not isinstance(again := self.detect(self.context, facts), QsubScheduler):
            raise TemporaryError(f"{self.title} does not answer", "run this again later", "scheduler")
        return again.site

    def node_problems(self) -> dict[str, str | None]:
        queues = [each for each in self.site.queues.values() if each.gpus and not self._named]
        problems: dict[str, str | None] = {}
        for queue in sorted(queues or [self.site.queue(str(self.partition))], key=lambda each: each.is_up):
            problem = None if queue.is_up else "in a queue that is stopped"
            problems |= {node.name: problem if node.in_service else node.state for node in queue.nodes}
        return problems
