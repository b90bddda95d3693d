"""A site's partitions: which one a job goes to, and the kinds of GPU in it."""

from provision.config import schema
from provision.core.errors import UsageError, suggest
from provision.schedulers.base import Node, Partition
from provision.schedulers.pools import usual_partition
from provision.schedulers.slurm.commands import slurm_script
from provision.schedulers.slurm.options import limit_in_seconds
from provision.schedulers.slurm.sinfo import parse_sinfo
from provision.ssh.remote import Remote


class Partitions:
    def __init__(self, remote: Remote, site: schema.SlurmSection, by_name: dict[str, Partition]) -> None:
        self._remote, self.by_name = remote, by_name
        usual = self.named(site.partition or usual_partition(by_name))
        self.for_gpus = ",".join(each.name for each in usual)
        default = next((each for each in by_name.values() if each.is_default and each.is_up), None)
        if site.cpu_partition:
            self.named(site.cpu_partition)
        self._for_cpus = site.cpu_partition or (default.name if default and not default.gpus else None)

    @property
    def for_cpus(self) -> str:
        return self._for_cpus or self.for_gpus

    def named(self, names: str) -> list[Partition]:
        """sinfo lists a hidden partition only when it is asked for."""
        partitions = self.by_name
        for name in names.split(","):
            if name not in partitions and name:
                hidden = self._remote.run(slurm_script("sinfo.sh", HIDDEN=name))
                partitions.update(parse_sinfo(hidden.section("sinfo")))
            if name not in partitions:
                hint = suggest(name, partitions)
                listing = "" if hint.startswith("choose") else f" There are: {', '.join(partitions)}"
                cause = f"there is no partition '{name}' that you can use"
                raise UsageError(cause, hint + listing, "scheduler")
        return [partitions[name] for name in names.split(",")]

    def longest_s(self, partition: str) -> int | None:
        limits = [limit_in_seconds(each.time_limit) for each in self.named(partition)]
        return None if None in limits else max(filter(None, limits))

    def nodes(self, partition: str) -> list[Node]:
        return [node for each in self.named(partition) for node in each.nodes]
