"""`provision --cluster NAME`: read, decide, act."""

import shlex

from provision.cluster.cluster import Cluster
from provision.cluster.gpu_probe import Hardware, NoNodeSharesRoot, read_hardware
from provision.core.errors import ProvisionError, TemporaryError, UsageError
from provision.environments import proof
from provision.environments.activation import ensure_bashrc
from provision.environments.builds.choose import failing_alike
from provision.environments.install.installer import MAX_BUILDS_TRIED, Installer
from provision.environments.install.package_sources import PackageSources
from provision.environments.install.repos import ensure_repos
from provision.environments.proof import note_status, note_version
from provision.environments.requirements.spec import EnvSpec
from provision.environments.result import ProvisionOptions, ProvisionResult
from provision.environments.runtimes.registry import runtime_of
from provision.environments.saved_flags import SavedFlags
from provision.environments.target import EnvTarget, InstallStep, StepLog
from provision.environments.versions import Selection, finished_versions, image_of
from provision.jobs.setup import SetupRequest
from provision.metrics.delivering import deliver_metrics
from provision.ssh.script import quote

FIRST_PROBE_WAIT_S = 20  # then conda is installed meanwhile
SECOND_PROBE_WAIT_S = 40


def provision(cluster: Cluster, env_spec: EnvSpec, options: ProvisionOptions) -> ProvisionResult:
    try:
        if cluster.settings.project_name and not options.dry_run:
            cluster.claim_project()
        return _Run(SavedFlags(cluster, env_spec, options.upgrade, options.refresh), options).carry_out()
    except NoNodeSharesRoot as separate:
        return provision(cluster.on_node(separate.first), env_spec, options)


class _Run:
    def __init__(self, saved: SavedFlags, options: ProvisionOptions) -> None:
        self._saved, cluster, env_spec = saved, saved.cluster, saved.env_spec
        self._cluster, self._env_spec, self._options = cluster, env_spec, options
        self._ui, self._env, self._runtime = cluster.ui, cluster.settings.playbook.env, runtime_of(cluster)
        self._package_sources = PackageSources(
            cluster, cluster.site.login.machine, options.dry_run, options.wait_s
        )
        self._steps = StepLog()
        self._installer = Installer(cluster, env_spec, options, self._package_sources, self._steps)

    def carry_out(self) -> ProvisionResult:
        cluster, options = self._cluster, self._options
        self._check_site()
        if note := self._saved.describe():
            self._ui.tell("note", note)
        hardware = self._read_hardware()
        device = self._proof_device(hardware)
        for attempt in range(1, MAX_BUILDS_TRIED + 1):
            self._save_first_flags(hardware)
            targets = self._runtime.ensure(self._installer, hardware)
            agent = self._ensure_extras(targets)
            for warning in [] if options.is_for_job else self._runtime.check_gpus(hardware):
                self._ui.tell("warning", warning)
            if (
                not options.proof
                and self._env.container
                and not any(each.choice.build.cuda for each in targets)
            ):
                device = "cpu"
            proven = self._prove(device, proof.proof_requests(cluster, device, targets, hardware, agent))
            if (
                proven.passed is not False
                or attempt == MAX_BUILDS_TRIED
                or not self._can_cure(proven, hardware)
            ):
                break
            hardware = read_hardware(cluster, wait_s=None)  # the proof saw its node's driver for itself
        if proven.passed is not False:
            self._select(targets)
        if targets and not options.dry_run:
            self._note_status(targets[0], proven)
        url = deliver_metrics(cluster) if options.monitor and not options.dry_run else None
        error = None
        if proven.passed is False:
            error = proof.failure(proven)
        elif proven.passed is None and proven.runs:
            error = TemporaryError(
                "the environment is ready, but its proof is still queued", "run this again for the result"
            )
        activate = f"source {quote(f'{cluster.layout.env(cluster.env_name)}/activate')}"
        return ProvisionResult(
            cluster.settings.name,
            options.dry_run,
            hardware.gpus,
            targets,
            proven,
            [*self._steps],
            cluster.env_name,
            activate,
            url,
            error,
            self._next_command(targets, proven, hardware, error),
            {name: image[name] for name in ("reference", "digest", "path")}
            if (image := image_of(cluster, cluster.env_name))
            else None,
        )

    def _next_command(
        self, targets: list[EnvTarget], proven: proof.Proof, hardware: Hardware, error: ProvisionError | None
    ) -> str:
        settings = self._cluster.settings
        playbook, files = settings.playbook, settings.without_flags or settings.playbook
        flags = ["--cluster", settings.reference]
        flags += ["--partition", str(playbook.partition)] * (playbook.partition != files.partition)
        flags += ["--env", str(playbook.env.name)] * (playbook.env.name != files.env.name)
        flags += ["--container", str(playbook.env.container)] * (
            playbook.env.container != files.env.container
        )
        if error:
            return f"provision {shlex.join(flags)}"
        if hardware.gpus and proven.device != "gpu" and any(each.choice.build.cuda for each in targets[:1]):
            return f"provision {shlex.join(flags)} --proof gpu"
        return f"provision submit {shlex.join(flags)} -- python train.py"

    def _save_first_flags(self, hardware: Hardware) -> None:
        """So that a `submit` joins an install that was interrupted, and does not start another."""
        is_first = not Selection.of(self._cluster, self._cluster.env_name).default
        if is_first and self._runtime.is_built and self._saved.flags and not self._options.dry_run:
            self._installer.plan(hardware)  # what cannot be had is not remembered
            self._saved.save()

    def _note_status(self, target: EnvTarget, proven: proof.Proof) -> None:
        cluster, name = self._cluster, self._cluster.env_name
        if not self._runtime.is_built or target.version in Selection.of(cluster, name).versions:
            note_version(
                cluster, name, target.choice.build, target.version, proven.summary if proven.runs else None
            )
        else:
            note_status(cluster, name)

    def _check_site(self) -> None:
        cluster = self._cluster
        if cluster.site.setup_error and self._env.install_on == "login":
            raise UsageError(
                f"env.modules or env.setup failed: {cluster.site.setup_error}",
                "try them by hand there",
                "shell",
            )
        cluster.site.disk.require(0, 0)
        if cluster.layout.root.startswith("/afs/"):
            self._ui.tell(
                "warning", "the root is on AFS, whose tokens expire under jobs: set `root` elsewhere"
            )
        if self._options.refresh and not self._options.dry_run:
            cluster.scheduler.forget_rules()
        if cluster.scheduler.partition and not (
            self._options.is_for_job or cluster.settings.playbook.partition
        ):
            self._ui.tell(
                "note", f"Using the partition {cluster.scheduler.partition}; --partition names another."
            )

    def _read_hardware(self) -> Hardware:
        cluster, options = self._cluster, self._options
        if self._runtime.is_built and not cluster.site.versions:
            self._package_sources.ask_ahead()
        with self._ui.step("Looking at the GPUs"):
            first_wait = None if options.dry_run else min(options.wait_s, FIRST_PROBE_WAIT_S)
            hardware = read_hardware(cluster, first_wait, options.refresh)
        if hardware.pending and not options.dry_run:
            if self._env.manager == "conda" and self._runtime.is_built and not cluster.site.versions:
                _ = self._installer.conda
            with self._ui.step("Waiting for the GPU probe"):
                hardware = read_hardware(cluster, min(options.wait_s, SECOND_PROBE_WAIT_S))
        if hardware.pending and options.dry_run:
            self._steps.note(
                InstallStep(
                    "probe",
                    True,
                    f"run nvidia-smi in a job on {', '.join(hardware.pending)}; the build may then change",
                )
            )
        if not hardware.gpus and (cluster.scheduler.has_queue or not cluster.settings.is_local):
            where = (
                f"the partition {cluster.scheduler.partition}"
                if cluster.scheduler.partition
                else cluster.remote.name
            )
            self._ui.tell(
                "warning",
                f"no GPU was found on {where}, so the build is for CPUs; --gpu and --driver state one",
            )
        self._package_sources.machine = hardware.machine
        return hardware

    def _proof_device(self, hardware: Hardware) -> str:
        can_use_gpu = bool(hardware.gpus) and self._env_spec.constraints.variant != "cpu"
        if self._options.proof == "gpu" and not can_use_gpu:
            cause = (
                "--proof gpu needs a CUDA build"
                if hardware.gpus
                else "--proof gpu needs a GPU, and there is none"
            )
            raise UsageError(cause, "use --proof cpu")
        return self._options.proof or ("gpu" if can_use_gpu else "cpu")

    def _ensure_extras(self, targets: list[EnvTarget]) -> str:
        """The agent, the activation script, repositories and .bashrc. Returns the agent's folder."""
        cluster, dry_run, name = self._cluster, self._options.dry_run, self._cluster.env_name
        with self._ui.step("Agent and activation script"):
            agent, changed = self._installer.agent.result()
            self._steps.note(InstallStep("agent", changed, f"in {agent}"))
            changed = self._runtime.write_activation(targets, dry_run)
            self._steps.note(InstallStep("activation", changed, f"{cluster.layout.env(name)}/activate"))
            # A sound environment stays in use until its successor has not failed; with none there is no reason to wait.
            if any(target.repairs for target in targets) or not Selection.of(cluster, name).default:
                self._select(targets)
            kept = finished_versions(cluster, name).get(targets[0].version) if targets else None
            base = (
                kept.record["conda_base"]
                if kept
                else self._env.bashrc and self._runtime.is_built and self._installer.conda.base
            )
            steps = ensure_repos(
                cluster, self._package_sources, targets[0].prefix if targets else "", dry_run
            )
            for step in steps + ensure_bashrc(cluster, base or None, dry_run):
                self._steps.note(step, key=step.detail)
        return agent

    def _select(self, targets: list[EnvTarget]) -> None:
        if not self._options.dry_run:
            self._saved.save()
        if self._runtime.select(targets, self._options.dry_run):
            versions = ", ".join(each.version for each in targets)
            self._steps.note(InstallStep("switch", True, f"{self._cluster.env_name} is version {versions}"))

    def _prove(self, device: str, requests: list[tuple[SetupRequest, EnvTarget]]) -> proof.Proof:
        if self._options.dry_run and not all(
            proof.stands(self._cluster.setup_jobs.by_key.get(s.key), s) for s, _ in requests
        ):
            self._steps.note(InstallStep("proof", True, f"run the proof job on the {device.upper()}"))
            return proof.Proof(device, [], False)
        if not requests:
            return proof.Proof(device, [], False)
        with self._ui.step(f"Proving it on the {device.upper()}"):
            proven = proof.prove(self._cluster, device, requests, self._options.wait_s)
        self._steps.note(InstallStep("proof", any(run.is_new for run in proven.runs), proven.summary))
        return proven

    def _can_cure(self, proven: proof.Proof, hardware: Hardware) -> bool:
        """Whether another build might pass where this one failed, and there is one to try."""
        failed = [(run, proof.curable_cause(run.job)) for run in proven.runs if run.passed is False]
        if not self._runtime.is_built or not all(cause for _, cause in failed):
            return False
        for run, cause in failed:
            self._installer.failed_now |= failing_alike(run.target.choice.build, cause or "")
        try:
            self._installer.plan(hardware)
        except ProvisionError:
            return False
        self._ui.tell("warning", f"{proof.failure(proven).cause}; trying the next best")
        return True
