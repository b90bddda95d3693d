"""Where a job will run and with what: a partition and sbatch's options, or a bare node and its GPUs."""

from dataclasses import dataclass, field

from provision.cluster import Cluster
from provision.config import schema, units
from provision.errors import BadInput
from provision.gpus import bare_nodes
from provision.schedulers import allocation
from provision.schedulers import sbatch_options as sbatch
from provision.schedulers.sbatch_options import Options
from provision.schedulers.site_rules import GPUS, SbatchRequest
from provision.schedulers.slurm import Slurm, site_options
from provision.submitting.program import Program
from provision.submitting.request import Request

_HONOURED_WITHOUT_SLURM = {"time", "array", "job-name", "nodes", "ntasks", "chdir", *sbatch.GPU_OPTIONS}


@dataclass(frozen=True)
class Placement:
    cluster: Cluster  # as seen from the node, or with the job's partition as its own
    options: Options
    gpus: int  # on each node
    node: str | None = None  # one with no scheduler
    fitting: list[int] = field(default_factory=list)  # the GPUs there that it may take
    warnings: list[str] = field(default_factory=list)
    request: SbatchRequest | None = None  # the options, and which of them a site's rules may change

    def in_sites_form(self, request: SbatchRequest | None = None) -> Options:
        slurm, request = self.cluster.scheduler, request or self.request or SbatchRequest(self.options)
        return slurm.policy.form_of(request) if isinstance(slurm, Slurm) else request.options

    @property
    def under_slurm(self) -> bool:
        return isinstance(self.cluster.scheduler, Slurm)


def place(host: Cluster, request: Request, program: Program) -> Placement:
    options = wanted_options(request, program, host.settings.playbook.job)
    if isinstance(host.scheduler, Slurm):
        return _in_partition(host, host.scheduler, request, program, options)
    return _on_bare_node(host, request, program, options)


def as_asked(host: Cluster, request: Request, program: Program) -> Placement:
    """Unchecked, to show a job that the cluster has no place for."""
    options = wanted_options(request, program, host.settings.playbook.job)
    stated = sbatch.gpu_request(options) or (0, None)
    return Placement(host, options, stated[0] if request.gpus is None else request.gpus)


def wanted_options(request: Request, program: Program, defaults: schema.Job) -> Options:
    """Flags over a script's directives; for a command, flags over the project's and the playbook's `job`."""
    if program.batch:
        return sbatch.overridden(program.batch.options, request.options)
    sizes: Options = {
        "cpus-per-task": defaults.cpus,
        "mem": defaults.memory and sbatch.memory(defaults.memory),
        "time": defaults.time and sbatch.clock(units.seconds(defaults.time, "m")),
    }
    return sbatch.overridden({name: size for name, size in sizes.items() if size}, request.options)


def _wanted_gpus(host: Cluster, request: Request, program: Program, options: Options) -> int | None:
    default = host.settings.playbook.job.gpus
    if request.gpus is not None or program.batch or sbatch.gpu_request(options) or not default:
        return request.gpus
    return int(default)


def _in_partition(
    host: Cluster, slurm: Slurm, request: Request, program: Program, options: Options
) -> Placement:
    site, gpus = host.settings.playbook.slurm, _wanted_gpus(host, request, program, options)
    options = options | ({"nodelist": request.node} if request.node else {})
    stated = site_options(site) | options
    has_own_gpus = gpus is None and not request.gpu_type and sbatch.gpu_request(stated)
    options = allocation.allocate(slurm, site, options, gpus, request.gpu_type, bool(program.batch))
    count = (sbatch.gpu_request(options) or (0, None))[0]
    # The environment follows the GPUs; a trial has to use the one that the real job will.
    cluster = host.in_partition(str(options["partition"])) if count else host
    if request.smoke_s:
        options, count = allocation.for_trial(slurm, site, options, count, request.smoke_s)
        stated, has_own_gpus = (
            {name: stated.get(name) for name in ("account", "qos", "array", "chdir", "export")},
            None,
        )
    options, warnings = allocation.avoiding(slurm, options, [*host.site.excluded] if count else [])
    chosen = {*options} - {*stated, *sbatch.GPU_OPTIONS} | (set() if has_own_gpus else {GPUS})
    return Placement(cluster, options, count, warnings=warnings, request=slurm.request_of(options, chosen))


def _on_bare_node(host: Cluster, request: Request, program: Program, options: Options) -> Placement:
    _refuse_what_needs_slurm(request, options)
    with host.dialogue.step("Looking for free GPUs"):
        nodes = bare_nodes.survey(host, request.node)
    count, gpu_type = _wanted_gpus(host, request, program, options), request.gpu_type
    if stated := sbatch.gpu_request(options):
        count, gpu_type = stated[0] if count is None else count, gpu_type or stated[1]
    elif count is None:
        count = int(bool(gpu_type) or (not program.batch and any(node.cards for node in nodes)))
    excluded = host.site.excluded if count else {}
    node = bare_nodes.choose_node(nodes, count, gpu_type, bool(request.node), excluded)
    warnings = (
        [f"{node.name} is excluded, and used all the same: {excluded[node.name].reason}"]
        if node.name in excluded
        else []
    )
    if unheeded := [f"--{name}" for name in options if name not in _HONOURED_WITHOUT_SLURM]:
        warnings.append(f"{node.name} has no scheduler to apply {', '.join(unheeded)}")
    if request.mail not in (None, "none"):
        warnings.append(f"{node.name} has no scheduler to send mail")
    if node.reserved:
        warnings.append(f"{node.name} is reserved: {node.reserved}")
    if node.kills_at_logout:
        warnings.append(f"{node.name} ends your processes at logout, unless you run `loginctl enable-linger`")
    kept = {name: value for name, value in options.items() if name in _HONOURED_WITHOUT_SLURM}
    cluster = host.on_node(node.name) if host.settings.playbook.nodes else host
    fitting = [card.index for card in node.fitting(gpu_type)]
    return Placement(cluster, kept, 0 if request.smoke_s else count, node.name, fitting, warnings)


def _refuse_what_needs_slurm(request: Request, options: Options) -> None:
    if sbatch.node_count(options) > 1:
        raise BadInput("a job on several nodes needs Slurm", "use several GPUs of one node, with --gpus")
    for name in options:
        if name in ("hold", "begin", "dependency"):
            raise BadInput(f"--{name} needs Slurm", "--after JOB works without it")
        if name in request.options and not sbatch.is_known(f"--{name}"):
            raise BadInput(f"there is no --{name} here", "the program's own options go after --")
