"""sbatch's options as data: by long name, in order, with None for one that takes no value. Pure."""

import re
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from provision.core import units
from provision.core.errors import UsageError
from provision.core.formatting import clock, memory_text
from provision.core.jobs import Allocation, NativeOptions, Resources
from provision.schedulers.batch_script import SIGNAL_NAMES

Options = NativeOptions

COMMAND_LINE = "the command line"

_SHORT = dict(
    pair.split("=")
    for pair in """A=account a=array B=extra-node-info b=begin C=constraint c=cpus-per-task D=chdir d=dependency
    e=error F=nodefile G=gpus H=hold i=input J=job-name k=no-kill L=licenses M=clusters m=distribution N=nodes
    n=ntasks O=overcommit o=output p=partition Q=quiet q=qos S=core-spec s=oversubscribe t=time v=verbose W=wait
    w=nodelist x=exclude""".split()  # noqa: SIM905
)
# These take a value only after `=`, if at all.
_SWITCHES = frozenset(
    """contiguous exclusive get-user-env hold ignore-pbs nice no-kill no-requeue overcommit oversubscribe parsable
    propagate quiet reboot requeue spread-job test-only use-min-nodes verbose wait""".split()  # noqa: SIM905
)
_LONG_ONLY = """acctg-freq bb bbf comment container container-id
    cores-per-socket cpu-freq cpus-per-gpu deadline export
    export-file gpu-freq mem-bind network ntasks-per-core ntasks-per-socket prefer priority profile sockets-per-node
    switches wait-all-nodes wckey
    gpu-bind gpus-per-node gpus-per-socket
    gpus-per-task gres gres-flags hint mail-type mail-user mem mem-per-cpu mem-per-gpu mincpus
    ntasks-per-gpu ntasks-per-node open-mode reservation signal threads-per-core time-min tmp wrap""".split()  # noqa: SIM905
_KNOWN = {*_SHORT.values(), *_SWITCHES, *_LONG_ONLY}
_ALIASES = {"workdir": "chdir", "tasks-per-node": "ntasks-per-node"}
_GPU_COUNTS = ("gpus-per-node", "gpus", "gpus-per-task", "gpus-per-socket")
GPU_OPTIONS = (*_GPU_COUNTS, "gres")
# Slurm refuses two of a kind.
_ALTERNATIVES = (
    ("mem", "mem-per-cpu", "mem-per-gpu"),
    ("cpus-per-task", "cpus-per-gpu"),
    ("requeue", "no-requeue"),
)
_NO_LIMIT = ("", "0", "-1", "infinite", "unlimited", "n/a", "not_set", "invalid", "partition_limit")
_INSTEAD = {
    "wrap": "put the command after --",
    "wait": "use --follow",
    "test-only": "use --dry-run",
    "clusters": "name that cluster's own login node with --cluster",
}


def is_known(word: str) -> bool:
    return _split(word)[0] in _KNOWN


def takes_next_word(word: str, following: str | None) -> bool:
    """An option that sbatch itself lacks may be a plug-in's switch."""
    name, value = _split(word)
    has_none = following is None or following.startswith("-")
    return value is None and name not in _SWITCHES and (name in _KNOWN or not has_none)


def parse_options(words: Iterable[str], place: str, earlier: Options | None = None) -> Options:
    options, rest = dict(earlier or {}), deque(words)
    while rest:
        word = rest.popleft()
        if not re.match(r"--?[A-Za-z]", word) or (word[1] != "-" and word[1] not in _SHORT):
            raise UsageError(f"{place}: '{word}' is not an sbatch option", "write it as --name=value")
        name, value = _split(word)
        if takes_next_word(word, rest[0] if rest else None):
            if not rest:
                raise UsageError(f"{place}: {word} needs a value", "write it as --name=value")
            value = rest.popleft()
        if name in _INSTEAD:
            raise UsageError(f"{place}: --{name} cannot be passed on", _INSTEAD[name])
        if not (value or "").isprintable():
            cause = f"{place}: the value of --{name} is not one line of text"
            raise UsageError(cause, "remove the odd character")
        _add(options, name, value)
    return options


def _add(options: Options, name: str, value: str | None) -> None:
    """Of a repeated option sbatch takes the last, except for mail. A plug-in may take them all."""
    if (before := options.get(name)) and value and name == "mail-type":
        value = ",".join(dict.fromkeys(f"{before},{value}".split(",")))
    elif before and name not in _KNOWN:
        options[f"{name}={options.pop(name)}"] = None
    options[name] = value


def _split(word: str) -> tuple[str, str | None]:
    if not word.startswith("--"):
        return _SHORT.get(word[1:2], word[1:2]), word[2:] or None
    name, equals, value = word[2:].partition("=")
    # sbatch takes any unambiguous start of a name. Before 17.11, --chdir was --workdir.
    longer = [known for known in _KNOWN if known.startswith(name)]
    name = longer[0] if len(longer) == 1 else _ALIASES.get(name, name)
    return name, value if equals else None


def as_words(options: Options) -> list[str]:
    return [f"--{name}" if value is None else f"--{name}={value}" for name, value in options.items()]


def overridden(base: Options, news: Options) -> Options:
    displaced = {name for kind in _ALTERNATIVES if set(kind) & set(news) for name in kind} - set(news)
    return {name: value for name, value in base.items() if name not in displaced} | news


def requested(asked: Resources, defaults: Resources, script_options: Options | None) -> Options:
    """Flags over a script's directives, or for a command, over the defaults. GPUs and the node are left out."""
    return overridden(options_of(defaults) if script_options is None else script_options, options_of(asked))


def options_of(resources: Resources) -> Options:
    memory, time_s = resources.memory_mib, resources.time_s
    named = {
        "partition": resources.partition,
        "cpus-per-task": resources.cpus,
        "time": None if time_s is None else clock(time_s) if time_s else "UNLIMITED",
        "nodes": resources.nodes,
        "mem": None if memory is None else memory_text(memory),
        "account": resources.account,
        "qos": resources.qos,
    }
    words = [f"--{name}={value}" for name, value in named.items() if value]
    return parse_options([*resources.extra, *words], COMMAND_LINE)


def resources_of(options: Options) -> Resources:
    """The reverse of `options_of`: what has no field of its own is left in `extra`."""
    memory, nodes = None, options.get("nodes") or ""
    with suppress(ValueError):
        memory = units.mebibytes(options.get("mem") or "")
    known = Resources(
        cpus=_number(options, "cpus-per-task"),
        memory_mib=memory,
        time_s=time_limit_s(options),
        nodes=units.whole_number(nodes),
        partition=options.get("partition"),
        account=options.get("account"),
        qos=options.get("qos"),
    )
    named = {*options_of(known), "job-name"}
    return replace(known, extra=as_words({name: options[name] for name in options if name not in named}))


def read_allocation(options: Options) -> Allocation:
    gpus, gpu_type = gpu_request(options) or (0, None)
    return Allocation(
        replace(resources_of(options), gpus=gpus, gpu_type=gpu_type, nodes=node_count(options), extra=()),
        options,
        array=options.get("array"),
        chdir=options.get("chdir"),
        signal=signal_request(options.get("signal") or ""),
    )


def wanted_gpus(asked: Resources, defaults: Resources, options: Options, is_script: bool) -> int | None:
    """The flag's, or else the default where nothing else says."""
    return asked.gpus if asked.gpus is not None or is_script or gpu_request(options) else defaults.gpus


def gpu_request(options: Options) -> tuple[int, str | None] | None:
    """How many GPUs on each node, and of which type; None if the options do not say."""
    asked = [(name, options[name] or "") for name in _GPU_COUNTS if name in options]
    asked += [("gres", each[4:]) for each in _gres(options) if _is_gpu(each)]
    if not asked:
        return None
    name, text = asked[0]
    words = text.split(":")
    count = units.whole_number(words.pop()) if words[-1].isdigit() else 1
    if count is None:
        raise UsageError(f"'{text}' is not a number of GPUs", "write it as 2 or a100:2")
    if name == "gpus":
        count = -(-count // node_count(options))
    elif name == "gpus-per-task":
        count *= _stated_tasks_per_node(options) or 1
    return count, (words[0] or None) if words else None


def with_gpus(options: Options, count: int, gpu_type: str | None, option: str = "gres") -> Options:
    """`count` is for each node."""
    total = count * node_count(options) if option == "gpus" else count
    amount = f"{gpu_type}:{total}" if gpu_type else str(total)
    gres = [each for each in _gres(options) if not _is_gpu(each)]
    gres += [f"gpu:{amount}"] if count and option == "gres" else []
    kept = {name: value for name, value in options.items() if name not in GPU_OPTIONS}
    kept |= {"gres": ",".join(gres)} if gres else {}
    return kept | ({option: amount} if count and option != "gres" else {})


def tasks_per_node(options: Options) -> int:
    per_gpu, gpus = _number(options, "ntasks-per-gpu") or 0, (gpu_request(options) or (0, None))[0]
    return _stated_tasks_per_node(options) or per_gpu * gpus or 1


def _stated_tasks_per_node(options: Options) -> int:
    return _number(options, "ntasks-per-node") or -(-(_number(options, "ntasks") or 0) // node_count(options))


def whole_node_step(options: Options) -> list[str]:
    """srun's options for a step of one task on each node, which would otherwise get one task's GPUs."""
    gpus, gpu_type = gpu_request(options) or (0, None)
    is_by_task = gpus and {"gpus-per-task", "ntasks-per-gpu", "gpu-bind"} & {*options}
    return as_words(with_gpus({}, gpus, gpu_type) | {"gpu-bind": "none"}) if is_by_task else []


def signal_request(text: str) -> tuple[str | None, int | None]:
    """The name and the seconds ahead in a --signal."""
    found = re.search(r"(?:SIG)?([A-Z]+\d?|\d+)(?:@(\d{1,9}))?$", text.upper())
    if not found:
        return None, None
    return SIGNAL_NAMES.get(found[1], found[1]), int(found[2]) if found[2] else None


def node_count(options: Options) -> int:
    return _number(options, "nodes") or 1


def time_limit_s(options: Options) -> int | None:
    return limit_in_seconds(options.get("time") or "")


def limit_in_seconds(text: str) -> int | None:
    """Slurm's notation, in which a bare number is minutes. None is no limit."""
    if text.lower() in _NO_LIMIT:
        return None
    try:
        return units.seconds(text, "m")
    except ValueError as error:
        raise UsageError(f"the time limit {error}", "write it as hours:minutes:seconds") from error


def short_time_caution(text: str) -> str | None:
    short = re.fullmatch(r"(\d{1,12}):\d\d", text)
    return short and f"to Slurm the time {text} is {int(short[1])} minutes; hours are written {text}:00"


def _gres(options: Options) -> list[str]:
    return [each for each in (options.get("gres") or "").split(",") if each]


def _is_gpu(entry: str) -> bool:
    return entry.partition(":")[0] == "gpu"


def _number(options: Options, name: str) -> int | None:
    return units.whole_number(re.split(r"\D", options.get(name) or "", maxsplit=1)[0])
