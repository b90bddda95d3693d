"""Slurm: choosing a partition, and submitting to it."""

from collections import Counter

from provision.config import schema, units
from provision.errors import BadInput, ProvisionError, suggest
from provision.job_folder.spec import JobSpec, Pool
from provision.remote.base import Remote
from provision.remote.script import quote, script
from provision.schedulers.base import Scheduler
from provision.schedulers.pools import gpu_pools
from provision.schedulers.refusals import refusal_error
from provision.schedulers.sbatch_options import (
    Options,
    as_words,
    gpu_request,
    limit_in_seconds,
    overridden,
    parse_options,
    whole_node_step,
)
from provision.schedulers.site_policy import SitePolicy
from provision.schedulers.site_rules import GPUS, SbatchRequest
from provision.schedulers.slurm_output import Partition, parse_sinfo

QUEUE_FUNCTION = script(__file__, "squeue.sh")
QUEUE_QUERY = f"{QUEUE_FUNCTION}\nread_queue\n"
SITE_QUERY = script(__file__, "sinfo.sh", HIDDEN=None)


class Slurm(Scheduler):
    name = "slurm"

    def __init__(
        self,
        remote: Remote,
        settings: schema.Slurm,
        partitions: dict[str, Partition],
        policy: SitePolicy | None = None,
        planned: str | None = None,
    ) -> None:
        """`planned` is a partition that provision has chosen, in place of the usual one."""
        self._remote, self._settings = remote, settings
        self.all_partitions, self.policy = partitions, policy or SitePolicy(remote, settings)
        names = planned or settings.partition
        self.partitions = self.named(names) if names else [max(partitions.values(), key=_merit)]
        self.partition = ",".join(partition.name for partition in self.partitions)
        default = next((each for each in partitions.values() if each.is_default and each.is_up), None)
        if settings.cpu_partition:
            self.named(settings.cpu_partition)
        gpu_free_default = default.name if default and not default.gpus else None
        self.cpu_partition = settings.cpu_partition or gpu_free_default or self.partition

    def named(self, names: str) -> list[Partition]:
        """sinfo lists a hidden partition only when it is asked for."""
        partitions = self.all_partitions
        for name in names.split(","):
            if name not in partitions and name:
                hidden = self._remote.run(script(__file__, "sinfo.sh", HIDDEN=name))
                partitions.update(parse_sinfo(hidden.section("sinfo")))
            if name not in partitions:
                hint = suggest(name, partitions)
                listing = "" if hint.startswith("choose") else f" There are: {', '.join(partitions)}"
                raise BadInput(
                    f"there is no partition '{name}' that you can use", hint + listing, "scheduler"
                )
        return [partitions[name] for name in names.split(",")]

    def longest_s(self, partition: str) -> int | None:
        limits = [limit_in_seconds(each.time_limit) for each in self.named(partition)]
        return None if None in limits else max(filter(None, limits))

    def request_of(self, options: Options, chosen: set[str]) -> SbatchRequest:
        """A partition that the playbook names is the user's choice, unless the playbook also has it left out."""
        site, partition = self._settings, str(options["partition"])
        if (
            partition in (site.partition, site.cpu_partition, site.smoke_partition)
            and "partition" not in site.omit
        ):
            chosen = chosen - {"partition"}
        wanted = (gpu_request(options) or (0, None))[0]
        nodes = [node for each in self.named(partition) for node in each.nodes]
        types = Counter(name for node in nodes for name, count in node.gpus.items() if count >= wanted)
        usual = types.most_common(1)[0][0] if types else None
        return SbatchRequest(options, frozenset(chosen), usual, self.longest_s(partition))

    def pools(self) -> list[Pool]:
        nodes = {node.name: node for partition in self.partitions for node in partition.nodes if node.gpus}
        return gpu_pools(self.partition, list(nodes.values()))

    def remote_for(self, spec: JobSpec) -> Remote:
        return self._remote

    def launch_script(self, spec: JobSpec, job_id: str) -> str:
        return sbatch_script(as_words(self.policy.form_of(self.request_for(spec, job_id))))

    def learn(self, spec: JobSpec, said: str) -> bool:
        return self.policy.learn(self.request_for(spec, "provision-test"), said)

    def check_accepts(self, request: SbatchRequest) -> str:
        """Raises what submitting it would, changes nothing there, and returns Slurm's estimate."""
        output = self.policy.test(self.policy.form_of(request))
        if output.status and self.policy.learn(request, output.text, keep=False):
            output = self.policy.test(self.policy.form_of(request))
        if output.status:
            raise self.refusal(output.text)
        return output.text

    def reservations(self) -> str:
        return self._remote.run("use_slurm; limited 40 scontrol -o show reservation").text

    def cancel(self, job_id: str) -> None:
        self._remote.run(f'use_slurm; limited 60 scancel --user="$(id -un)" --name={quote(job_id)}')

    def request_for(self, spec: JobSpec, job_id: str) -> SbatchRequest:
        """On the command line, where neither SBATCH_* variables nor directives can override them."""
        pool = spec.pool
        partition = self.partition if pool else self.cpu_partition
        chosen = {
            "job-name": job_id,
            "partition": partition,
            "nodes": 1,
            "ntasks": 1,
            "cpus-per-task": spec.cpus,
            "mem": f"{spec.memory_mb}M",
            "time": min(spec.minutes, *(_minutes(each.time_limit) for each in self.named(partition))),
            "gres": pool and ":".join(filter(None, ["gpu", pool.gpu_type, "1"])),
            "exclude": pool and ",".join(pool.avoid),
            "output": "output.log",
            "open-mode": "append",
        }
        ours: Options = {name: str(value) for name, value in chosen.items() if value}
        stated = site_options(self._settings)
        free = {*ours, *[GPUS] * bool(pool and not gpu_request(stated))} - {*stated, *spec.stated, "gres"}
        return self.request_of(overridden(ours, stated), free)

    def refusal(self, said: str) -> ProvisionError:
        return refusal_error(said, self.policy.accounts)


def sbatch_script(words: list[str]) -> str:
    return script(__file__, "login_sbatch.sh", "sbatch.sh", OPTIONS=words)


def hop_into_job(number: str, options: Options) -> str:
    return script(__file__, "step.sh", NUMBER=number, OPTIONS=whole_node_step(options))


def accounting_script(numbers: list[str]) -> str:
    return script(__file__, "sacct.sh", IDS=",".join(numbers))


def site_options(site: schema.Slurm) -> Options:
    words = [word for option in site.options for word in option.split(maxsplit=1 if "=" not in option else 0)]
    named: Options = {name: value for name in ("account", "qos") if (value := getattr(site, name))}
    return named | parse_options(words, "slurm.options")


def _minutes(limit: str) -> float:
    return max(1, units.seconds(limit, "m") // 60) if limit[:1].isdigit() else float("inf")


def _merit(partition: Partition) -> tuple[bool, bool, bool, int]:
    return bool(partition.gpus), partition.is_up, partition.is_default, sum(partition.gpus.values())
