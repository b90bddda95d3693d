"""An Apptainer image: fetched once, checked against the GPUs, and never changed."""

import re
from dataclasses import asdict, replace
from functools import cached_property
from typing import TYPE_CHECKING

from provision.cluster.gpu_probe import Hardware
from provision.core import records
from provision.core.errors import ProvisionError
from provision.core.records import Record
from provision.environments import activation
from provision.environments.containers import pull
from provision.environments.containers.apptainer import ensure_apptainer, no_namespaces
from provision.environments.install.install_job import run_install
from provision.environments.job_env import JobEnv
from provision.environments.payloads import EXAMINE
from provision.environments.requirements.spec import EnvSpec
from provision.environments.runtimes.base import Runtime
from provision.environments.runtimes.existing import as_found
from provision.environments.target import EnvTarget, InstallStep
from provision.environments.versions import IMAGE_FILE, EnvCheck, image_of
from provision.jobs.setup import setup_failure
from provision.metrics.agent import STARTUP
from provision.ssh.script import key_values, quote

if TYPE_CHECKING:
    from provision.environments.install.installer import Installer

_NO_NAMESPACES = re.compile(
    r"(?i)(create|creation of|requires?).{0,30}user namespace|user namespace disabled"
)


class ContainerRuntime(Runtime):
    is_built = False

    @cached_property
    def _image(self) -> Record:
        return image_of(self.cluster, self.name)

    @property
    def _check(self) -> EnvCheck | None:
        return EnvCheck(self._image["examined"]) if self._image.get("examined") else None

    def _look(self) -> tuple[str | None, str | None, bool]:
        path, stamp, is_kept = pull.look_at(self.cluster, self._image.get("id"))
        return path, stamp, is_kept and stamp == self._image["stamp"]

    def is_current(self, env_spec: EnvSpec) -> bool:
        return self._look()[2]

    def ensure(self, installer: "Installer", hardware: Hardware) -> list[EnvTarget]:
        cluster, options, reference = (
            self.cluster,
            installer.options,
            self.cluster.settings.playbook.env.container,
        )
        (path, stamp, is_kept), before = self._look(), self._image.get("id")
        apptainer = ensure_apptainer(cluster, installer)
        if options.dry_run and not is_kept:
            installer.steps.note(InstallStep("image", True, f"fetch {reference}, and check its torch"))
            return []
        if not is_kept or (options.upgrade and not options.dry_run):
            with cluster.ui.step(f"Fetching {reference}"):
                source = pull.find_source(
                    cluster, apptainer, path, stamp, None if options.upgrade else self._image.get("digest")
                )
                self._image.update(
                    self._fetch(source, apptainer.path, apptainer.module, options.wait_s), stamp=stamp
                )
        self._image.update(reference=reference, apptainer=asdict(apptainer))
        detail = f"{reference} ({self._image['digest']})" if self._image["digest"] else str(reference)
        installer.steps.note(InstallStep("image", not is_kept or before != self._image["id"], detail))
        if not (found := self._check):
            return []
        gpus = tuple(gpu for gpu in hardware.gpus if not (found.cuda and found.misfit((gpu,))))
        folder, source_name = cluster.layout.image(self._image["id"]), f"the image {self._image['id']}"
        return [
            EnvTarget(
                self._image["id"],
                folder,
                as_found(cluster, found, gpus, source_name, str(reference)),
                installer.env_spec.contents,
                found,
            )
        ]

    def _fetch(self, source: pull.ImageSource, apptainer: str, module: str | None, wait_s: float) -> Record:
        cluster, about = self.cluster, {"id": source.id, "digest": source.digest}
        values = {
            "FOLDER": cluster.layout.image(source.id),
            "APPTAINER": apptainer,
            "MODULE": module,
            "ACTIVATE": f"{cluster.layout.env(self.name)}/activate",
        }
        files = {
            "examine.py": EXAMINE,
            "unpack.sh": STARTUP.with_name("unpack.sh").read_text(encoding="utf-8"),
            "record.json": records.encode(about),
            **source.files,
        }
        job = run_install(
            cluster,
            f"image-{source.id}",
            ["image.sh"],
            values | source.values,
            files,
            wait_s,
            secrets=source.secrets,
        )
        if not job.succeeded and _NO_NAMESPACES.search(job.log_tail):
            raise no_namespaces(cluster, f"{apptainer} has no setuid starter")
        if not job.succeeded:
            said = re.findall(r"(?m)^(?:FATAL|ERROR|Error)\b.*", job.log_tail)[-1:]
            what = f"the image could not be {'fetched' if 'stage=pull' in job.result else 'started'}"
            raise setup_failure(replace(job, log_tail="\n".join([job.log_tail, *said])), what)
        found, check = key_values(job.result), EnvCheck.parse(job.result)
        if check.problem and found["python"] and "No module named 'torch'" not in check.problem:
            cluster.ui.tell("warning", f"the image's torch is not checked against the GPUs: {check.problem}")
        examined = (
            None
            if check.problem
            else {name: check.report[name] for name in ("python", "torch", "cuda", "arch_flags")}
        )
        return about | {
            "path": found["image"],
            "pythonpath": found.get("PYTHONPATH", ""),
            "examined": examined,
        }

    def check_gpus(self, hardware: Hardware) -> list[str]:
        if not (found := self._check) or not hardware.gpus:
            return []
        if not found.cuda:
            return [f"the image's torch {found.torch} is a CPU build: it cannot use the GPUs"]
        problems = [problem for gpu in hardware.gpus if (problem := found.misfit((gpu,)))]
        if len(problems) == len(hardware.gpus):
            raise ProvisionError(
                f"the image does not fit the GPUs: {problems[0]}",
                "name another tag or --partition; `provision resolve` says which torch fits",
            )
        return [
            f"the image fits only some of the GPUs, so choose with --gpu-type: {each}" for each in problems
        ]

    def write_activation(self, targets: list[EnvTarget], dry_run: bool = False) -> bool:
        if "path" not in self._image:
            return True
        files = {IMAGE_FILE: records.encode(self._image), "activate": self._activation()}
        return activation.write_env_files(self.cluster, self.name, files, dry_run)

    def verify(self) -> dict[str | None, EnvCheck]:
        if self._image and not pull.is_there(self.cluster, self._image["id"]):
            return {None: EnvCheck({"problem": "its image is missing"})}
        return {None: self._check} if self._check else {}

    def wrap(self) -> JobEnv:
        image = image_of(self.cluster, self.name)
        self._image.update(image)
        if not image:  # in a dry run
            return JobEnv(self.name, [], "false", ":\n", is_container=True)
        reference, python = image["reference"], image["apptainer"]["python"]
        if image["digest"]:
            reference = f"{re.sub(r'(:[^/@:]+)?(@.*)?$', '', reference)}@{image['digest']}"
        return JobEnv(
            self.name, [image["id"]], python, self._activation(), is_container=True, image=reference
        )

    def _activation(self) -> str:
        cluster, image = self.cluster, self._image
        agent, apptainer = cluster.layout.agent("current"), image["apptainer"]
        variables = {
            "PROVISION_ENTER": f"{agent}/provision_agent/startup/enter",
            "PROVISION_IMAGE": image["path"],
            "PROVISION_IMAGE_PYTHONPATH": ":".join(filter(None, [image["pythonpath"], agent])),
            "PROVISION_APPTAINER": apptainer["path"],
            "PROVISION_DATASETS": [*cluster.settings.project.datasets],
        }
        if stated := cluster.settings.playbook.env.vars:
            variables["PROVISION_VARS"] = [*stated]
        lines = [f"module load {quote(apptainer['module'])} || return 1"] if apptainer["module"] else []
        lines += [f"export {name}={quote(value)}" for name, value in variables.items()]
        lines += ["unset PYTHONPATH", f'export PATH={quote(cluster.layout.image(image["id"]))}/bin:"$PATH"']
        return activation.around(cluster, {}, "\n".join(lines))
