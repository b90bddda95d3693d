"""The keys of playbooks and project files. docs/keys.md is made from their docstrings."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal

from provision.config.constraints import parse_python, parse_torch
from provision.config.section import After, Before, Section
from provision.core import units
from provision.core.errors import UsageError
from provision.core.hardware import checked_driver

MAX_LENGTH = 4096
IMAGE = r"(?a)none|docker://(\w[\w.-]*(:\d+)?/)?[a-z0-9][a-z0-9._/-]*(:\w[\w.-]*)?(@sha256:[0-9a-f]{64})?|(?!\w+://)[^\x00-\x1f]+\.(sif|simg)"
MAX_HOSTS, MAX_HOPS, MAX_PATTERNS = 64, 8, 20


def short(value: str) -> str:
    if len(value) > MAX_LENGTH:
        raise ValueError(f"this is longer than the limit of {MAX_LENGTH:,} characters; shorten it")
    return value


def _at_most(limit: int) -> After:
    def check(values: list[str]) -> list[str]:
        if len(values) > limit:
            raise ValueError(f"there are more than the limit of {limit}; list those you use")
        return values

    return After(check)


def matching(pattern: str, expected: str) -> After:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, short(value)):
            raise ValueError(f"'{value}' is not {expected}")
        return value

    return After(check)


def _readable_by(parse: Callable[[str], object]) -> After:
    def check(value: str) -> str:
        try:
            parse(short(value))
        except UsageError as error:
            raise ValueError(f"{error.cause}; {error.hint}") from error
        return value

    return After(check)


def _checked_pattern(text: str) -> str:
    try:
        names = re.compile(short(text)).groupindex
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"'{text}' is not a regular expression: {error}") from error
    if not names:
        raise ValueError(f"'{text}' names no value; write each as (?P<loss>[-+.\\de]+)")
    return text


def _apart(datasets: dict[str, Any]) -> dict[str, Any]:
    for name in datasets:
        if any(name[: slash.start()] in datasets for slash in re.finditer("/", name)):
            raise ValueError(f"'{name}' is inside another data set; its link would be made in that data")
    return datasets


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _split(value: Any) -> Any:
    """A list of words may also be typed on one line: `a, b` or `a b`."""
    return re.findall(r"(?:[^\s,\[]|\[[^\]]*\]?)+", value) if isinstance(value, str) else value


ONE_OR_MORE = Before(_listed)
_WORDS = Before(_split)
_OR_NONE = After(lambda value: None if value == "none" else value)
_LOWER = Before(lambda value: value.lower() if isinstance(value, str) else value)

Word = Annotated[str, matching(r"[^\s\x00-\x1f-][^\s\x00-\x1f]*", "a single word")]
Line = Annotated[str, matching(r"[^\x00-\x1f]+", "one line of text")]
Host = Annotated[str, matching(r"(ssh://)?[\w\[][\w.@:%\[\]\\+-]*", "a host, user@host or an ssh alias")]
Url = Annotated[str, matching(r"(https?|file)://\S+", "a URL"), After(lambda url: url.rstrip("/"))]
EnvName = Annotated[str, matching(r"(?a)\w[\w.-]{0,63}", "a name of letters, digits, dots and dashes")]
Variable = Annotated[str, matching(r"(?a)[A-Za-z_]\w*", "a variable's name")]
ResourceName = Annotated[str, matching(r"(?a)[A-Za-z][\w.-]*", "a resource's name")]
Folder = Annotated[
    Line, matching(r"(/|~/|\$\{?\w+\}?/).+|\$\{?\w+\}?", "a path that starts with /, ~/ or $VARIABLE")
]
Duration = Annotated[str, _readable_by(units.seconds)]
Omissible = Literal[
    "partition", "mem", "memory", "cpus", "cpus-per-task", "time", "nodes", "ntasks", "exclude"
]
_OPTION_NAME = Before(lambda value: value.lower().lstrip("-") if isinstance(value, str) else value)
InProject = Annotated[
    Line,
    After(lambda path: path.replace("\\", "/").removeprefix("./").rstrip("/")),
    matching(r"(?!/|~|\.$|(.*/)?\.\.(/|$)).+", "a path inside the project"),
]
_ON_EVERY_CLUSTER = Before(lambda value: {"default": value} if isinstance(value, str) else value)
Stage = Literal["lookup", "tcp", "host_key", "login", "shell", "scheduler", "disk"]


class SlurmSection(Section):
    partition: Word | None = None
    """By default Slurm's default partition if it has GPUs, else the one with the most. A hidden one is used
    only by name."""
    cpu_partition: Word | None = None
    """For jobs that hold no GPU. By default Slurm's default partition if it has no GPUs, else `partition`."""
    smoke_partition: Word | None = None
    """Where `submit --smoke` runs."""
    account: Word | None = None
    """The account that every job is charged to."""
    qos: Word | None = None
    """The QoS of every job."""
    options: Annotated[list[Annotated[Line, matching(r"-.+", "an sbatch option")]], ONE_OR_MORE] = []
    """Any other sbatch options, such as `--constraint=volta`."""
    omit: Annotated[list[Annotated[Omissible, _OPTION_NAME]], _WORDS] = []
    """Defaults to [leave out](jobs.md#site-rules): `partition`, `mem`, `cpus`, `time`, `nodes`, `ntasks` or
    `exclude`. `slurm.partition` then only says which GPUs to build for."""
    gpu_option: Annotated[Literal["gres", "gpus-per-node", "gpus"], _OPTION_NAME] | None = None
    """The option that asks for GPUs: `gres` (the default), `gpus-per-node` or `gpus`."""
    typed_gpus: bool | None = None
    """Whether a request for GPUs names their type."""
    min_time: Duration | None = None
    """The least time that provision's own jobs ask for."""


class QueueSection(Section):
    queue: Word | None = None
    """By default the one with the most GPUs, or PBS's default queue if that has any. A job that names a host
    gets one with that host. A PBS reservation is used only by name."""
    project: Word | None = None
    """Given to every job, as `-P`."""
    account: Word | None = None
    """Given to every job, as `--account` is."""
    options: Annotated[list[Annotated[Line, matching(r"-.+", "an option of qsub")]], ONE_OR_MORE] = []
    """Any other options of qsub, such as `-l filesystems=home:eagle` or `-g mygroup`. They replace
    provision's defaults."""
    omit: Annotated[list[Annotated[Literal["queue", "gpus", "cpus", "memory", "time"], _LOWER]], _WORDS] = []
    """Defaults to leave out: `queue`, `gpus`, `cpus`, `memory` or `time`."""
    gpu_resource: ResourceName | None = None
    """The resource that counts GPUs, if the wrong one is found."""


class GridEngineSection(QueueSection):
    memory_resource: ResourceName | None = None
    """The resource that counts memory, if the wrong one is found."""
    parallel_environment: Word | None = None
    """The parallel environment that gives CPUs, if the wrong one is found."""


class Mirrors(Section):
    miniconda: Url | None = None
    """A folder that holds Miniconda's installers."""
    miniforge: Url | None = None
    """A folder that holds Miniforge's installers."""
    conda_forge: Url | None = None
    """The channel's URL."""
    pypi: Url | None = None
    """A simple index. By default, the one in the cluster's pip configuration."""
    pytorch: Url | None = None
    """A folder laid out like PyTorch's `whl/`, with an index for each variant."""
    prometheus: Url | None = None
    """A folder that holds the release's archives and `sha256sums.txt`."""
    grafana: Url | None = None
    """The URL of a Grafana archive, with a `.sha256` beside it."""


class Repository(Section):
    url: Word
    """What git clones."""
    branch: Word | None = None
    """The branch to check out."""
    path: Folder | None = None
    """Where the clone goes; by default, under the root's `repos/`."""


class GitIdentity(Section):
    name: Line | None = None
    """Your name, for commits. It is set as a variable, so `~/.gitconfig` is untouched."""
    email: Line | None = None
    """Your address, likewise."""


class Env(Section):
    name: EnvName | None = None
    """By default, with a `provision.yaml`, the [project's name](data.md#which-project-a-folder-is); else the
    partition's name, else `default`."""
    python: Annotated[str, _readable_by(parse_python)] | None = None
    """`3.12`, or a range."""
    torch: Annotated[str, _readable_by(parse_torch)] | None = None
    """`2.4`, `">=2.4"`, `2.4.1+cu118`, `cu118` or `cpu`."""
    source: Annotated[Literal["pypi", "pytorch", "conda-forge"], _LOWER] | None = None
    """Take torch only from `pypi`, `pytorch` or `conda-forge`."""
    requirements: Line | None = None
    """A `requirements.txt`, `environment.yml`, `pyproject.toml` or lock file, relative to this file."""
    extras: Annotated[list[Word], _WORDS] = []
    """The extras to take from a `pyproject.toml` or lock file."""
    groups: Annotated[list[Word], _WORDS] | None = None
    """The dependency groups to take from it, in place of its default ones."""
    packages: Annotated[list[Line], ONE_OR_MORE] = []
    """More packages for pip."""
    conda_packages: Annotated[list[Line], ONE_OR_MORE] = []
    """More packages from conda-forge."""
    modules: Annotated[list[Word], _WORDS] = []
    """Loaded before installing, and on activation."""
    setup: Annotated[list[str], ONE_OR_MORE] = []
    """Bash lines that run after the modules: `uenv`, a proxy, anything else."""
    vars: dict[Variable, str] = {}
    """Variables set on activation. `$NAME`, a leading `~/` and `{user}` are filled in, `$$` is a dollar sign,
    and nothing is run."""
    tmpdir: Folder | None = None
    """Becomes `TMPDIR` on any node where it can be made."""
    manager: Annotated[Literal["conda", "venv"], _LOWER] = "conda"
    """`conda`, or `venv` for a virtualenv on the `python3` that the modules provide."""
    site_packages: bool = False
    """Let the environment see the site's packages and your own."""
    existing: Folder | None = None
    """An environment's folder, to be checked, proven and used as it is."""
    container: (
        Annotated[str, matching(IMAGE, "an image; write docker://NAME:TAG, or the path of a .sif"), _OR_NONE]
        | None
    ) = None
    """An [image](containers.md) to run in, in place of an environment."""
    install_on: Annotated[Literal["login", "job"], _LOWER] = "login"
    """`login`, or `job` to install inside a job that holds no GPU."""
    post_install: Annotated[list[str], ONE_OR_MORE] = []
    """Commands that run after torch is installed, in a CPU job."""
    post_install_sources: Annotated[list[Line], ONE_OR_MORE] = []
    """Source packages, such as `flash-attn==2.8.3`, to upload for a job that has no internet."""
    cuda_toolkit: bool = True
    """`false` to install no toolkit or compiler for what is compiled, because you load the site's."""
    repos: Annotated[list[Repository], ONE_OR_MORE] = []
    git: GitIdentity = GitIdentity()
    clean_cache: bool = False
    """Empty the package cache after each install."""
    bashrc: bool = False
    """Add one line to `~/.bashrc` that sets up conda. No dotfile changes otherwise."""


class JobSection(Section):
    gpus: Annotated[str, matching(r"[0-9]{1,9}", "a number")] | None = None
    """How many GPUs a [submitted command](jobs.md#submitting) gets on each node."""
    cpus: Annotated[str, matching(r"[1-9][0-9]{0,8}", "a number")] | None = None
    """Its CPUs. A job that compiles packages takes these too, or else 4."""
    memory: Annotated[str, _readable_by(units.mebibytes)] | None = None
    """Its memory. A job that compiles packages takes this too, or else `16G`."""
    gpu_memory: Annotated[str, _readable_by(units.gpu_mebibytes)] | None = None
    """The least [memory of each GPU](jobs.md#gpu-memory), with its unit: `24G`."""
    time: Duration | None = None
    """Its time limit."""
    mail: Annotated[str, matching(r"none|[^\s@]+@\S+", "a mail address")] | None = None
    """Where Slurm mails failures."""
    stage: Annotated[list[InProject], _WORDS] = []
    """The [data sets](data.md#data-sets) to copy to the node's own disk."""
    preflight: bool = True
    """`false` to stay on a [faulty GPU](health.md#acting)."""
    stop_if_idle: Duration | None = None
    """[Stop a run](health.md#acting) whose GPUs have been idle for this long."""
    stop_if_diverged: bool = False
    """Stop a run whose loss is no longer finite."""


class Metrics(Section):
    interval: Duration = "5s"
    """The time between [readings](monitoring.md)."""
    patterns: Annotated[
        list[Annotated[str, After(_checked_pattern)]], ONE_OR_MORE, _at_most(MAX_PATTERNS)
    ] = []
    """Regular expressions for your own log lines."""
    tensorboard: Annotated[list[Line], ONE_OR_MORE] = []
    """Folders of event files outside the job's own."""
    serve: (
        Annotated[str, matching(r"(?a)([\w.-]+:)?([0-5]?\d{1,4}|6[0-4]\d{3})", "a port, or ADDRESS:PORT")]
        | None
    ) = None
    """`[ADDRESS:]PORT` to serve `/metrics` on."""
    dcgm: bool = False
    """`true` to give dcgm-exporter's names too."""


class Playbook(Section):
    extends: Line | None = None
    """A playbook's name or path. Sections merge key by key; a list is replaced whole."""
    description: str | None = None
    """Free text."""
    host: Annotated[list[Host], _WORDS, _at_most(MAX_HOSTS)] = []
    """The login node: a host, `user@host:port` or an ssh alias. Several are tried in order until one
    answers."""
    user: Word | None = None
    """Your user name there, and on bastions that have none in your ssh configuration."""
    via: Annotated[list[Host], _WORDS, _at_most(MAX_HOPS)] = []
    """Bastions, outermost first. They replace a configured `ProxyJump`."""
    transfer_host: Host | None = None
    """Where `push`, `pull` and `run --on transfer` go: reached as `host` is, or else through it. It must see
    the root."""
    try_direct: bool = False
    """Try without `via` first: for a bastion that is needed only off campus."""
    via_mode: Annotated[Literal["auto", "tunnel", "ssh"], _LOWER] = "auto"
    """`auto` tunnels, and relays through a command where forwarding is off. `tunnel` only tunnels. `ssh` runs
    the bastion's own ssh, for keys or tickets that live there."""
    transport: Annotated[Literal["auto", "fabric", "ssh", "local"], _LOWER] = "auto"
    """`auto`, `fabric`, `ssh` (the system's) or `local`."""
    scheduler: Annotated[Literal["slurm", "gridengine", "pbs", "ssh", "local"], _LOWER] | None = None
    """`slurm`, `gridengine`, `pbs`, `ssh` (none) or `local`. Discovered if absent."""
    nodes: Annotated[list[Word], _WORDS] = []
    """With `scheduler: ssh`, the GPU machines, such as `xgpc[0-9]`. They need not [share the
    root](jobs.md#nodes-with-no-scheduler)."""
    root: Folder | None = None
    """The one folder that holds everything; `~/.provision` by default. It may start with `~/` or `$VARIABLE`,
    and hold `{user}`. Compute nodes must see it. Two Slurm clusters that share a home need one each."""
    gpu: Annotated[list[Line], ONE_OR_MORE] = []
    """The GPUs' models, so that no job has to read them."""
    driver: Annotated[str, _readable_by(checked_driver)] | None = None
    """The driver's version, likewise."""
    offline: bool = False
    """`true` if the cluster reaches no download site, to skip the check."""
    compute_internet: bool | None = None
    """Whether jobs reach the internet. If absent, [each job
    looks](data.md#caches-and-nodes-with-no-internet)."""
    services_on: Annotated[Literal["login", "job"], _LOWER] = "login"
    """Where TensorBoard and Visdom run: `login`, or `job`."""
    slurm: SlurmSection = SlurmSection()
    gridengine: GridEngineSection = GridEngineSection()
    pbs: QueueSection = QueueSection()
    env: Env = Env()
    job: JobSection = JobSection()
    metrics: Metrics = Metrics()
    purge_after: Duration | None = None
    """How long the site keeps files under the root, such as `60d`, for a [warning](health.md)."""
    mirrors: Mirrors = Mirrors()
    ask: dict[Literal["host", "user", "via"], Line] = {}
    """Questions for first use, under `host`, `user` and `via`."""
    hints: dict[Stage, str] = {}
    """Advice added to an error, under the stage that failed: `lookup`, `tcp`, `host_key`, `login`, `shell`,
    `scheduler` or `disk`."""

    @property
    def partition(self) -> str | None:
        return self.slurm.partition or self.gridengine.queue or self.pbs.queue


class Project(Section):
    name: EnvName | None = None
    """The [project's name](data.md#which-project-a-folder-is) on clusters. Folders that state the same name
    are one project."""
    cluster: Annotated[list[Line], ONE_OR_MORE, _at_most(MAX_HOSTS)] | None = None
    """The one to use when a command names none, or [a list to choose from](clusters.md)."""
    env_file: Annotated[list[Line], ONE_OR_MORE] = []
    """Dotenv files to pass as [secrets](data.md#secrets), relative to this file."""
    slurm: SlurmSection = SlurmSection()
    gridengine: GridEngineSection = GridEngineSection()
    pbs: QueueSection = QueueSection()
    env: Env = Env()
    job: JobSection = JobSection()
    metrics: Metrics = Metrics()
    datasets: Annotated[dict[InProject, Annotated[dict[str, Line], _ON_EVERY_CLUSTER]], After(_apart)] = {}
    """Paths that are [linked into every job](data.md#data-sets), and that jobs may write to."""
    outputs: Annotated[list[InProject], ONE_OR_MORE] = []
    """Paths in the project's folder that [jobs do not get](data.md#data-in-a-job)."""
