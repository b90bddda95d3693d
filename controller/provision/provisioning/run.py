"""`provision --cluster NAME`: read, decide, act."""

from provision.builds.choose import failing_alike
from provision.cluster import Cluster, open_cluster
from provision.config.settings import Settings
from provision.dialogue import Dialogue
from provision.errors import BadInput, NotYet, ProvisionError
from provision.gpus.survey import Hardware, NoNodeSharesRoot, read_hardware
from provision.job_folder.spec import JobSpec
from provision.monitoring.watching import deliver_metrics
from provision.provisioning.installer import MAX_BUILDS_TRIED, Installer
from provision.provisioning.outcome import Options, Outcome
from provision.remote.script import quote
from provision.requirements.wanted import Wanted, read_wanted
from provision.schedulers.slurm import Slurm
from provision.steps import activation, proof
from provision.steps.agent import ensure_agent
from provision.steps.bashrc import ensure_bashrc
from provision.steps.choices import Choices
from provision.steps.repos import ensure_repos
from provision.steps.status import note_status, note_version
from provision.steps.step import Step, StepLog
from provision.steps.supply import Supply
from provision.steps.target import Target
from provision.steps.versions import Selection, finished_versions

FIRST_PROBE_WAIT_S = 20  # then conda is installed meanwhile
SECOND_PROBE_WAIT_S = 40


def provision(settings: Settings, options: Options, dialogue: Dialogue) -> Outcome:
    wanted = read_wanted(settings.playbook.env)  # before connecting: a typo should not cost a login
    for note in wanted.notes:
        dialogue.tell("warning", note)
    with open_cluster(settings, dialogue, options.dry_run, options.node) as cluster:
        try:
            return provision_open(cluster, wanted, options)
        except NoNodeSharesRoot as separate:
            return provision_open(cluster.on_node(separate.first), wanted, options)


def provision_open(cluster: Cluster, wanted: Wanted, options: Options) -> Outcome:
    if cluster.settings.project_name and not options.dry_run:
        cluster.claim_project()
    return _Run(Choices(cluster, wanted, options.upgrade, options.refresh), options).carry_out()


class _Run:
    def __init__(self, choices: Choices, options: Options) -> None:
        self._choices, cluster, wanted = choices, choices.cluster, choices.wanted
        self._cluster, self._wanted, self._options = cluster, wanted, options
        self._dialogue, self._env = cluster.dialogue, cluster.settings.playbook.env
        self._supply = Supply(cluster, cluster.site.login.machine, options.dry_run, options.wait_s)
        self._steps = StepLog()
        self._installer = Installer(cluster, wanted, options, self._supply, self._steps)

    def carry_out(self) -> Outcome:
        cluster, options = self._cluster, self._options
        self._check_site()
        if note := self._choices.describe():
            self._dialogue.tell("note", note)
        hardware = self._read_hardware()
        device = self._proof_device(hardware)
        for attempt in range(1, MAX_BUILDS_TRIED + 1):
            self._remember_first_choices(hardware)
            targets = self._installer.ensure_versions(hardware)
            agent = self._ensure_surroundings(targets)
            proven = self._prove(device, proof.proof_specs(cluster, device, targets, hardware, agent))
            if (
                proven.passed is not False
                or attempt == MAX_BUILDS_TRIED
                or not self._can_cure(proven, hardware)
            ):
                break
            hardware = read_hardware(cluster, wait_s=None)  # the proof saw its node's driver for itself
        if proven.passed is not False:
            self._select(targets)
        if not options.dry_run:
            self._note_status(targets[0], proven)
        url = deliver_metrics(cluster) if options.monitor and not options.dry_run else None
        error = None
        if proven.passed is False:
            error = proof.failure(cluster, proven)
        elif proven.passed is None and proven.runs:
            error = NotYet(
                "the environment is ready, but its proof is still queued", "run this again for the result"
            )
        activate = f"source {quote(f'{cluster.layout.env(cluster.env_name)}/activate')}"
        return Outcome(
            cluster.settings,
            options.dry_run,
            hardware.gpus,
            targets,
            proven,
            [*self._steps],
            cluster.env_name,
            activate,
            url,
            error,
        )

    def _remember_first_choices(self, hardware: Hardware) -> None:
        """So that a `submit` joins an install that was interrupted, and does not start another."""
        is_first = not Selection.of(self._cluster, self._cluster.env_name).default
        if is_first and self._choices.flags and not self._options.dry_run:
            self._installer.plan(hardware)  # what cannot be had is not remembered
            self._choices.save()

    def _note_status(self, target: Target, proven: proof.Proof) -> None:
        cluster, name = self._cluster, self._cluster.env_name
        if self._env.existing or target.version in Selection.of(cluster, name).versions:
            note_version(
                cluster, name, target.choice.build, target.version, proven.summary if proven.runs else None
            )
        else:
            note_status(cluster, name)

    def _check_site(self) -> None:
        cluster = self._cluster
        if cluster.site.setup_error and self._env.install_on == "login":
            raise BadInput(
                f"env.modules or env.setup failed: {cluster.site.setup_error}",
                "try them by hand there",
                "shell",
            )
        cluster.site.disk.require(0, 0)
        if cluster.layout.root.startswith("/afs/"):
            self._dialogue.tell(
                "warning", "the root is on AFS, whose tokens expire under jobs: set `root` elsewhere"
            )
        if isinstance(cluster.scheduler, Slurm) and self._options.refresh and not self._options.dry_run:
            cluster.scheduler.policy.forget()
        if isinstance(cluster.scheduler, Slurm) and not (
            cluster.partition or cluster.settings.playbook.slurm.partition
        ):
            self._dialogue.tell(
                "note", f"Using the partition {cluster.scheduler.partition}; --partition names another."
            )

    def _read_hardware(self) -> Hardware:
        cluster, options = self._cluster, self._options
        with self._dialogue.step("Looking at the GPUs"):
            first_wait = None if options.dry_run else min(options.wait_s, FIRST_PROBE_WAIT_S)
            hardware = read_hardware(cluster, first_wait, options.refresh)
        if hardware.pending and not options.dry_run:
            if self._env.manager == "conda" and not self._env.existing and not cluster.site.versions:
                _ = self._installer.conda
            with self._dialogue.step("Waiting for the GPU probe"):
                hardware = read_hardware(cluster, min(options.wait_s, SECOND_PROBE_WAIT_S))
        if hardware.pending and options.dry_run:
            self._steps.note(
                Step(
                    "probe",
                    True,
                    f"run nvidia-smi in a job on {', '.join(hardware.pending)}; the build may then change",
                )
            )
        if not hardware.gpus and not (cluster.settings.is_local and not isinstance(cluster.scheduler, Slurm)):
            where = (
                f"the partition {cluster.scheduler.partition}"
                if isinstance(cluster.scheduler, Slurm)
                else cluster.remote.name
            )
            self._dialogue.tell(
                "warning",
                f"no GPU was found on {where}, so the build is for CPUs; --gpu and --driver state one",
            )
        self._supply.machine = hardware.machine
        return hardware

    def _proof_device(self, hardware: Hardware) -> str:
        can_use_gpu = bool(hardware.gpus) and self._wanted.wishes.variant != "cpu"
        if self._options.proof == "gpu" and not can_use_gpu:
            cause = (
                "--proof gpu needs a CUDA build"
                if hardware.gpus
                else "--proof gpu needs a GPU, and there is none"
            )
            raise BadInput(cause, "use --proof cpu")
        return self._options.proof or ("gpu" if can_use_gpu else "cpu")

    def _ensure_surroundings(self, targets: list[Target]) -> str:
        """The agent, the activation script, repositories and .bashrc. Returns the agent's folder."""
        cluster, dry_run, name = self._cluster, self._options.dry_run, self._cluster.env_name
        with self._dialogue.step("Agent and activation script"):
            agent, step = ensure_agent(cluster, dry_run)
            self._steps.note(step)
            changed = activation.write_activation(
                cluster, targets[0].prefix if self._env.existing else None, dry_run
            )
            self._steps.note(Step("activation", changed, f"{cluster.layout.env(name)}/activate"))
            # A sound environment stays in use until its successor has not failed; with none there is no reason to wait.
            if any(target.repairs for target in targets) or not Selection.of(cluster, name).default:
                self._select(targets)
            kept = finished_versions(cluster, name).get(targets[0].version)
            base = (
                kept.record["conda_base"]
                if kept
                else self._env.bashrc and not self._env.existing and self._installer.conda.base
            )
            steps = ensure_repos(cluster, self._supply, targets[0].prefix, dry_run)
            for step in steps + ensure_bashrc(cluster, base or None, dry_run):
                self._steps.note(step, key=step.detail)
        return agent

    def _select(self, targets: list[Target]) -> None:
        if not self._options.dry_run:
            self._choices.save()
        if self._env.existing:
            return
        cluster, name = self._cluster, self._cluster.env_name
        selection = Selection.of(cluster, name).switched_to(
            [(each.version, each.choice.gpus) for each in targets]
        )
        if activation.write_env_files(
            cluster, name, activation.selection_files(selection), self._options.dry_run
        ):
            self._steps.note(
                Step("switch", True, f"{name} is version {', '.join(each.version for each in targets)}")
            )

    def _prove(self, device: str, specs: list[tuple[JobSpec, Target]]) -> proof.Proof:
        if self._options.dry_run and not all(
            proof.stands(self._cluster.jobs.by_ticket.get(s.ticket), s) for s, _ in specs
        ):
            self._steps.note(Step("proof", True, f"run the proof job on the {device.upper()}"))
            return proof.Proof(device, [], False)
        if not specs:
            return proof.Proof(device, [], False)
        with self._dialogue.step(f"Proving it on the {device.upper()}"):
            proven = proof.prove(self._cluster, device, specs, self._options.wait_s)
        self._steps.note(Step("proof", any(run.is_new for run in proven.runs), proven.summary))
        return proven

    def _can_cure(self, proven: proof.Proof, hardware: Hardware) -> bool:
        """Whether another build might pass where this one failed, and there is one to try."""
        failed = [(run, proof.curable_cause(run.job)) for run in proven.runs if run.passed is False]
        if self._env.existing or not all(cause for _, cause in failed):
            return False
        for run, cause in failed:
            self._installer.failed_now |= failing_alike(run.target.choice.build, cause or "")
        try:
            self._installer.plan(hardware)
        except ProvisionError:
            return False
        self._dialogue.tell("warning", f"{proof.failure(self._cluster, proven).cause}; trying the next best")
        return True
