"""An environment that the site or the user provides: checked, and never changed."""

from provision.builds.catalogue import Build
from provision.builds.choose import Choice
from provision.builds.hardware import Gpu
from provision.cluster import Cluster
from provision.errors import BadInput, ProvisionError
from provision.fingerprint import fingerprint
from provision.requirements.wanted import Wanted
from provision.steps.target import Target
from provision.steps.versions import examine


def existing_target(cluster: Cluster, folder: str, gpus: tuple[Gpu, ...], wanted: Wanted) -> Target:
    (prefix, found), *_ = examine(cluster, [folder], as_it_is=True).items()
    hint = "point env.existing at an environment with a fitting torch, or remove it"
    if problem := found.problem or (wanted.wishes.variant != "cpu" and found.misfit(gpus)):
        raise ProvisionError(f"the environment {prefix} cannot be used: {problem}", hint)
    python, machine = found.report["python"], cluster.site.login.machine
    if not wanted.wishes.torch.contains(found.torch):
        raise BadInput(f"{prefix} has torch {found.torch}, and torch{wanted.wishes.torch} is wanted", hint)
    build = Build(
        source="existing",
        torch=found.torch,
        variant=found.variant,
        os=machine.os,
        arch=machine.arch,
        min_system=(),
        pythons=(python,),
        kernels=found.kernels,
        doubtful_kernels=(),
        torchvision=None,
        torchaudio=None,
        evidence="package",
    )
    why = (f"torch {build.label} is what {prefix} holds; it is used as it is.",)
    return Target(
        f"existing-{fingerprint([prefix, build.label])}",
        prefix,
        Choice(build, python, gpus, why),
        wanted.contents,
        found,
    )
