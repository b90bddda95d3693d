"""A job's size in PBS's options, and the reverse. Pure."""

from collections.abc import Mapping

from provision.core.errors import UsageError
from provision.core.jobs import Allocation, NativeOptions, Resources, array_tasks
from provision.schedulers.pbs.facts import PbsSite
from provision.schedulers.qsub.options import Dialect, count_in, hours_text, mebibytes_in, seconds_in

DIALECT = Dialect(
    "PBS",
    "#PBS",
    {f"-{letter}": 1 for letter in "aAcCejJklmMNopPqrRSuvW"} | {f"-{letter}": 0 for letter in "fhIVXz"},
    {
        "-I": "use `provision shell`",
        "-W block t": "use --follow",
        "-C": "start the directives with #PBS",
        "-t": "that is Torque's; PBS takes an array as -J 1-10",
    },
    reads_whole_script=False,
    joins_values=True,
)
Chunk = dict[str, str]  # its count has no name


def _chunks(options: NativeOptions) -> list[Chunk]:
    """Torque's nodes=2:ppn=4:gpus=1, which PBS converts, reads as a select does."""
    text = options.get("-l select") or options.get("-l nodes") or ""
    names = {"ppn": "ncpus", "gpus": "ngpus"}
    parts = ([part.rpartition("=") for part in chunk.split(":")] for chunk in text.split("+") if chunk)
    return [{names.get(key, key): value for key, _, value in chunk} for chunk in parts]


def read_allocation(options: NativeOptions, site: PbsSite) -> Allocation:
    gpu, chunks = str(site.gpu_resource), _chunks(options)
    whole = {name: value for name in (gpu, "ncpus", "mem") if (value := options.get(f"-l {name}"))}
    each = whole | (chunks[0] if chunks else {})
    count = sum(count_in(chunk.get("")) or 1 for chunk in chunks) or 1
    nodes = 1 if "pack" in (options.get("-l place") or "") else count
    limit, queue = options.get("-l walltime"), (options.get("-q") or "").partition("@")[0]
    if limit and not seconds_in(limit):
        raise UsageError(f"walltime={limit} is not a time", "write it as hours:minutes:seconds")
    array = options.get("-J")
    if array:
        array_tasks(array)
        array += (
            f"%{most}" if (most := count_in(options.get("-W max_run_subjobs"))) and "%" not in array else ""
        )
    gpus, cpus, memory = count_in(each.get(gpu)), count_in(each.get("ncpus")), mebibytes_in(each.get("mem"))
    together = count // nodes
    if not chunks and gpus and cpus and (split := _split_over(gpus, cpus, site, queue)):
        nodes, gpus, cpus, memory = split, gpus // split, cpus // split, memory and memory // split
    resources = Resources(
        gpus and gpus * together,
        site.type_in({name.removeprefix("-l "): value for name, value in options.items()} | each),
        cpus=cpus and cpus * together,
        memory_mib=memory and memory * together,
        time_s=seconds_in(limit),
        nodes=nodes,
        partition=queue or None,
        account=options.get("-A"),
    )
    return Allocation(resources, options, array=array)


def _split_over(gpus: int, cpus: int, site: PbsSite, queue: str) -> int:
    """A site that forbids `select` takes a job's totals, and splits them over whole nodes. 0 if they are not that."""
    most = site.most_gpus(queue)
    sizes = {node.cpus for node in site.nodes if sum(node.gpus.values()) == most}
    return gpus // most if 0 < most < gpus and not gpus % most and cpus > min(sizes) else 0


def spread_gpus(options: NativeOptions, gpu: str) -> int:
    """In all, of a job with several equal chunks, which PBS may put on one node. Otherwise 0."""
    chunks = _chunks(options)
    count = sum(count_in(chunk.get("")) or 1 for chunk in chunks)
    kinds = {(chunk.get(gpu), chunk.get("mpiprocs")) for chunk in chunks}
    return count * (count_in(chunks[0].get(gpu)) or 0) if count > 1 and len(kinds) == 1 else 0


def implied_gpus(options: NativeOptions, site: PbsSite, queue: str) -> int:
    """What a job that names none gets: the queue's default, or all of a node that it shares with nobody."""
    is_alone = queue in site.shared_with_nobody or "excl" in (options.get("-l place") or "")
    least = min(sum(node.gpus.values()) for node in site.queue(queue).nodes)
    return site.implied_gpus.get(queue) or least * is_alone


def with_node_resources(options: NativeOptions, values: Mapping[str, str | None], gpu: str) -> NativeOptions:
    """In every chunk of a select, unless the job asks for them as a whole: PBS refuses a mixture. None removes one."""
    if not values:
        return options
    if "-l select" not in options and any(f"-l {name}" in options for name in (gpu, "ncpus", "mem", "nodes")):
        changed = options | {f"-l {name}": value for name, value in values.items()}
        return {
            name: value for name, value in changed.items() if value or name.removeprefix("-l ") not in values
        }
    chunks = [chunk | {**values} for chunk in _chunks(options) or [{"": "1"}]]
    texts = (
        ":".join(f"{key}={value}".lstrip("=") for key, value in chunk.items() if value) for chunk in chunks
    )
    return options | {"-l select": "+".join(texts)}


def with_size(options: NativeOptions, size: Resources, gpu: str) -> NativeOptions:
    memory = size.memory_mib and f"{size.memory_mib}mb"
    if size.memory_mib and size.memory_mib % 1024 == 0:
        memory = f"{size.memory_mib // 1024}gb"
    each: dict[str, str | None] = {
        name: str(value) for name, value in (("ncpus", size.cpus), ("mem", memory)) if value
    }
    if size.gpus or (
        size.gpus == 0 and (f"-l {gpu}" in options or any(gpu in chunk for chunk in _chunks(options)))
    ):
        each[gpu] = str(size.gpus) if size.gpus else None
    named = {"-l walltime": size.time_s and hours_text(size.time_s), "-q": size.partition, "-A": size.account}
    return with_node_resources(options, each, gpu) | {
        name: str(value) for name, value in named.items() if value
    }
