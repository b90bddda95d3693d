"""The environment of an earlier job: the very same where it still serves, or else its packages built again."""

import re
from dataclasses import replace

from packaging.specifiers import SpecifierSet

from provision.cluster.cluster import Cluster
from provision.cluster.gpu_probe import read_hardware
from provision.core.errors import UsageError
from provision.core.fingerprint import fingerprint
from provision.core.formatting import some
from provision.core.hardware import Gpu
from provision.core.records import Record
from provision.core.versions import dotted
from provision.environments.builds.request import BuildRequest, TorchConstraints
from provision.environments.builds.rules import obstacles
from provision.environments.containers import pull
from provision.environments.description import describe_env
from provision.environments.job_env import JobEnv
from provision.environments.readiness import ensure_env
from provision.environments.requirements.build_system import name_of
from provision.environments.requirements.model import TORCH_FAMILY, is_part_of_torch
from provision.environments.requirements.spec import EnvSpec, PackageSet
from provision.environments.result import ProvisionOptions
from provision.environments.versions import (
    EnvCheck,
    EnvVersion,
    finished_versions,
    image_of,
    installed_by_hand,
)

_PIN = re.compile(r"\w[\w.+!=-]*", re.ASCII)
_PINNED_BY_TORCH = ("sympy", "mpmath")
_SUBMIT_ANEW = "check out its commit, which `provision jobs JOB` shows, and submit it anew"


def repeat_env(cluster: Cluster, kept: Record, used: str | None, is_same_root: bool, gpus: str) -> JobEnv:
    """`used` is the version that the job ran in. `gpus` is `none`, `same` or `other`."""
    same = JobEnv(
        kept["name"],
        kept["ids"],
        kept["python"],
        kept["activation"],
        [],
        kept["is_container"],
        kept["image"],
        kept,
    )
    if kept["is_container"]:
        return _same_image(cluster, same, is_same_root, gpus)
    if not kept["ids"]:
        if not is_same_root:
            raise UsageError("it ran in an environment of your own, which is on its cluster", _SUBMIT_ANEW)
        return replace(same, warnings=["its environment is your own, and is used as it is now"])
    present = finished_versions(cluster, kept["name"]) if is_same_root else {}
    packages = kept["versions"].get(used) or kept["versions"].get(kept["default"], {})
    if {*kept["ids"]} - present.keys():
        why = "has been removed" if is_same_root else "is on another cluster"
    elif misfit := gpus == "other" and _misfit(kept, present, _gpus_here(cluster)):
        why = misfit
    elif used not in present or not (since := _changes(cluster, same.name, present[used], packages)):
        return same
    elif replaced := [name for name in since if name in _names_in(packages)]:
        why = f"has had {some(replaced)} changed by hand"
    else:  # often to supply what the job lacked
        return replace(same, warnings=[f"it also gets {some(since)}, installed by hand since"])
    return _rebuilt(cluster, kept, packages, why, gpus)


def _changes(cluster: Cluster, name: str, version: EnvVersion, packages: Record) -> list[str]:
    return sorted({*map(name_of, {*installed_by_hand(cluster, name, version)} ^ {*packages["by_hand"]})})


def _names_in(packages: Record) -> set[str]:
    return {*packages["pip"], *map(name_of, (*packages["conda"], *packages["by_hand"]))}


def kept_misfit(cluster: Cluster, kept: Record, gpu: Gpu) -> str | None:
    """Why an earlier job's environment, if it is still here, cannot run on that GPU."""
    if kept["is_container"]:
        return image_misfit(cluster, kept["name"], kept["ids"], gpu)
    present = finished_versions(cluster, kept["name"])
    reason = kept["ids"] and {*kept["ids"]} <= present.keys() and _misfit(kept, present, (gpu,))
    return f"its environment {reason}" if reason else None


def image_misfit(cluster: Cluster, name: str, ids: list[str], gpu: Gpu) -> str | None:
    image = image_of(cluster, name)
    found = EnvCheck(image["examined"]) if image.get("examined") and image["id"] in ids else None
    return found.misfit((gpu,)) if found and found.cuda else None


def _gpus_here(cluster: Cluster) -> tuple[Gpu, ...]:
    """A job that takes the first of several kinds to come free must not wait for a probe of each."""
    is_any_of = any(pool.partitions for pool in cluster.scheduler.pools())
    gpus = read_hardware(cluster, wait_s=None).gpus if is_any_of else ()
    if gpus and all(gpu.capability for gpu in gpus):
        return gpus
    return read_hardware(cluster, ProvisionOptions().wait_s).gpus


def _misfit(kept: Record, present: dict[str, EnvVersion], gpus: tuple[Gpu, ...]) -> str | None:
    for gpu in gpus:
        build = present[kept["by_capability"].get(dotted(gpu.capability or ()), kept["default"])].build
        found = obstacles(build, BuildRequest(gpus=(gpu,)))
        if reason := found.get("kernels") or found.get("driver") or (not build.cuda and "is a CPU build"):
            return f"has torch {build.label}, which {reason}"
    return None


def _same_image(cluster: Cluster, same: JobEnv, is_same_root: bool, gpus: str) -> JobEnv:
    if (
        is_same_root
        and pull.is_there(cluster, same.versions[0])
        and (gpus != "other" or not _is_pinned(same))
    ):
        return same
    if not _is_pinned(same):
        raise UsageError("its image came from a file, and is not kept on this cluster", _SUBMIT_ANEW)
    there = _with_only(cluster, None, same.image)
    return ensure_env(
        there, gpus != "none", EnvSpec(TorchConstraints(), None, PackageSet(), []), dry_run=False
    )


def _is_pinned(env: JobEnv) -> bool:
    return bool(re.fullmatch(r"docker://\w[\w.:/-]*@sha256:[0-9a-f]{64}", env.image or "", re.ASCII))


def _by_hand_text(line: str) -> str:
    return f"{name_of(line)} (uninstalled by hand)" if line.endswith("==") else f"{line} (installed by hand)"


def _rebuilt(cluster: Cluster, kept: Record, packages: Record, why: str, gpus: str) -> JobEnv:
    pins = [
        line
        for name, line in packages["pip"].items()
        if name not in TORCH_FAMILY and not is_part_of_torch(name)
    ]
    conda = [
        line.rpartition("=")[0]
        for line in packages["conda"]
        if line.partition("=")[0] in packages["asked_of_conda"]
    ]
    # The record is the cluster's word, and must not have this machine fetch from any address.
    if unusual := [
        *packages["not_from_an_index"],
        *map(_by_hand_text, packages["by_hand"]),  # nothing says where it came from
        *(line for line in (*pins, *conda) if not _PIN.fullmatch(line)),
    ]:
        cause = (
            f"its environment {why}, and cannot be built from its list of packages: it had {some(unusual)}"
        )
        raise UsageError(cause, _SUBMIT_ANEW)
    if gpus == "other":  # so that torch can give way
        pins = [line for line in pins if name_of(line) not in _PINNED_BY_TORCH]
    torch = packages["torch"]
    constraints = TorchConstraints(
        variant="cpu" if torch.endswith("+cpu") and gpus != "other" else None,
        python=SpecifierSet(f"=={packages['python']}.*"),
        locked_in="the job's environment",
    )
    contents = PackageSet(
        pins, conda=conda, torchaudio=packages["torchaudio"], manager=packages["manager"], locked_torch=torch
    )
    name = f"rerun-{fingerprint([pins, conda, torch, packages['python']])}"
    cluster.ui.tell("note", f"Its environment {why}, so the same packages go into {name}.")
    there = _with_only(cluster, name, None)
    env = ensure_env(
        there, gpus != "none", EnvSpec(constraints, None, contents, [], is_from_cluster=True), dry_run=False
    )
    described = describe_env(there, env)
    others = sorted({each["torch"] for each in described["versions"].values()} - {torch})
    is_said = any(constraints.locked_in in each for each in env.warnings)  # as it was built
    changed = [f"it had torch {torch}, and here it gets {some(others)}"] if others and not is_said else []
    return replace(env, warnings=[*env.warnings, *changed], kept=described)


def _with_only(cluster: Cluster, name: str | None, container: str | None) -> Cluster:
    """Nothing that the playbook now asks for is added."""
    env = cluster.settings.playbook.env.changed(
        name=name, container=container, existing=None, requirements=None, post_install=[]
    )
    return replace(cluster, settings=cluster.settings.changed(env=env))
