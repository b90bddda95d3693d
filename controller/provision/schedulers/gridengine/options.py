"""A job's size in Grid Engine's options, and the reverse. Pure."""

import re
import shlex
from fnmatch import fnmatchcase

from provision.core.errors import UsageError
from provision.core.formatting import counted, memory_text
from provision.core.jobs import Allocation, NativeOptions, Resources, array_tasks
from provision.schedulers.gridengine.facts import GridSite
from provision.schedulers.qsub.options import Dialect, count_in, hours_text, mebibytes_in, seconds_in

_WITH_VALUE = """@ A a ac ar b C c ckpt dl e hold_jid hold_jid_ad i j js jsv l M m masterq N now o P p q R r S
    shell sync t tc v w wd"""
DIALECT = Dialect(
    "Grid Engine",
    "#$",
    {"-pe": 2}
    | {f"-{name}": 1 for name in _WITH_VALUE.split()}
    | dict.fromkeys(("-cwd", "-V", "-notify", "-h", "-terse", "-clear"), 0),
    {
        "-sync y": "use --follow",
        "-b y": "put the command after --",
        "-verify": "use --dry-run",
        "-@": "write its options out",
        "-C": "start the directives with #$",
    },
    reads_whole_script=True,
    shell_outranks_sh=True,
)


def _full_names(options: NativeOptions, site: GridSite) -> NativeOptions:
    names = {f"-l {each.shortcut}": f"-l {each.name}" for each in site.complexes.values()}
    return {names.get(name, name): value for name, value in options.items()}


def _slots(options: NativeOptions) -> int | None:
    return count_in([*shlex.split(options.get("-pe") or ""), "", ""][1])


def spread_gpus(options: NativeOptions, site: GridSite) -> int:
    """In all, of a job whose slots may be on several nodes, and each have their own. Otherwise 0."""
    options, gpu = _full_names(options, site), site.gpu_resource
    environment = shlex.split(options.get("-pe") or "")[:1]
    if not environment or environment[0] in site.one_node or not site.is_for_each_slot(gpu):
        return 0
    return (count_in(options.get(f"-l {gpu}")) or 0) * (_slots(options) or 1)


def hosts_in(options: NativeOptions, site: GridSite) -> set[str]:
    """By -q and -l hostname, where those are lists of names or patterns. Host groups are not known."""
    queues, hosts = options.get("-q") or "*", _full_names(options, site).get("-l hostname") or "*"
    if queues == hosts == "*" or re.search(r"[!&()]|@@", queues) or re.search(r"[!&()@]", hosts):
        return set()

    def is_host(name: str, pattern: str) -> bool:
        return fnmatchcase(name.partition(".")[0].lower(), pattern.partition(".")[0].lower() or "*")

    return {
        node.name
        for wanted, _, host in (each.partition("@") for each in re.split("[,|]", queues))
        for queue in site.queues.values()
        if fnmatchcase(queue.name, wanted)
        for node in queue.nodes
        if is_host(node.name, host) and any(is_host(node.name, each) for each in hosts.split("|"))
    }


def read_allocation(options: NativeOptions, site: GridSite) -> Allocation:
    options = _full_names(options, site)
    slots, queue = _slots(options), (options.get("-q") or "").partition("@")[0]

    def total(name: str | None, amount: int | None) -> int | None:
        return amount and amount * ((slots or 1) if site.is_for_each_slot(name) else 1)

    gpu, memory = site.gpu_resource, site.memory_resource or "mem_free"
    gpus = total(gpu, count_in(options[f"-l {gpu}"] or "1")) if f"-l {gpu}" in options else None
    if gpus and spread_gpus(options, site):
        gpus = min(gpus, site.most_gpus(queue) or gpus)
    limit = options.get("-l h_rt")
    if limit and not seconds_in(limit) and limit.upper() != "INFINITY":
        raise UsageError(f"h_rt={limit} is not a time", "write it as hours:minutes:seconds")
    array = options.get("-t")
    if array:
        array_tasks(array)
    resources = Resources(
        gpus,
        site.type_in({name.removeprefix("-l "): value for name, value in options.items()}),
        cpus=slots,
        memory_mib=total(memory, mebibytes_in(options.get(f"-l {memory}"))),
        time_s=seconds_in(limit),
        partition=queue if queue in site.queues else None,
        account=options.get("-A") or options.get("-P"),
    )
    at_once = f"%{count}" if (count := count_in(options.get("-tc"))) else ""
    return Allocation(resources, options, array=array and array + at_once, chdir=options.get("-wd"))


def with_size(
    options: NativeOptions, size: Resources, site: GridSite, environment: str | None
) -> NativeOptions:
    """`environment` is the parallel one that gives a job several CPUs of one node."""
    options = _full_names(options, site)
    if size.cpus and (size.cpus > 1 or "-pe" in options):
        name = [*shlex.split(options.get("-pe") or ""), environment][0]
        if not name:
            hint = "leave out --cpus, or name one in gridengine.parallel_environment"
            raise UsageError("the queue has no parallel environment for several CPUs of one node", hint)
        options["-pe"] = shlex.join([name, str(size.cpus)])
    slots, gpu, memory = _slots(options) or 1, site.gpu_resource, site.memory_resource or "mem_free"
    if size.gpus == 0:
        options.pop(f"-l {gpu}", None)
    elif size.gpus:
        each, rest = divmod(size.gpus, slots if site.is_for_each_slot(gpu) else 1)
        if rest:
            cause = f"this site counts GPUs for each CPU, so {counted(slots, 'CPU')} cannot have {size.gpus}"
            raise UsageError(cause, "ask for as many CPUs as GPUs")
        options[f"-l {gpu}"] = str(each)
    if size.memory_mib:
        options[f"-l {memory}"] = memory_text(
            -(-size.memory_mib // (slots if site.is_for_each_slot(memory) else 1))
        )
    named = {
        "-l h_rt": size.time_s and hours_text(size.time_s),
        "-q": size.partition,
        "-P" if size.account in site.projects else "-A": size.account,
    }
    return options | {name: str(value) for name, value in named.items() if value}
