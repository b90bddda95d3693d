import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

from provision.config.constraints import parse_torch
from provision.core.errors import ProvisionError, UsageError
from provision.core.hardware import Gpu, Machine, identify, read_table
from provision.core.sources import SOURCES
from provision.core.versions import numbers
from provision.environments.builds.catalogue import catalogue
from provision.environments.builds.choose import best, choose, choose_widest, failing_alike, keep
from provision.environments.builds.request import BuildRequest, TorchConstraints


def resolve(cli, arguments, expect=0):
    return cli("resolve", "--gpu", *arguments.split(), "--json", expect=expect).json


@pytest.mark.parametrize(
    ("arguments", "builds"),
    [
        ("A100 --driver 580.95.05", "2.16.0+cu132"),
        ("gtx1060 --driver 580.95.05", "2.14.1+cu126"),
        ("gtx1060 --driver 580.95.05 --source pypi", "2.7.1+cu126"),
        ("V100 --driver 580 --source pypi", "2.10.0+cu128"),
        ("H100 --driver 535.104.12", "2.14.1+cu126"),
        ("A100 --driver 460.91.03", "2.7.1+cu118"),
        ("A100 --driver 525.60.11", "2.7.1+cu118"),
        ("A100 --driver 535 --glibc 2.17", "2.6.0+cu124"),
        ("A100 --driver 470 --glibc 2.17", "2.6.0+cu118"),
        ("K80 --driver 470.82.01", "2.5.1+cu118"),
        ("K80 K40c --driver 470", "1.3.0+cu101"),
        ("titanxp --driver 410.48", "1.7.1+cu92"),
        ("2080ti --driver 410.72 --glibc 2.17 --python 3.6", "1.4.0+cu100"),
        ("V100 --driver 440.33", "1.12.1+cu102"),
        ("rtx4090 --driver 470 --torch <2.1", "2.0.1+cu118"),
        ("rtx5090 --driver 575.57", "2.13.0+cu129"),
        ("V100 B200 --driver 580", "2.10.0+cu128"),
        ("P100 B200 --driver 580", "2.14.1+cu126 2.16.0+cu132"),
        ("P100 B200 --driver 580 --source conda-forge", "2.10.0+cu129"),
        ("GH200 --driver 550.54.15 --arch aarch64", "2.14.1+cu126"),
        ("GB10 --driver 580 --arch arm64", "2.16.0+cu132"),
        ("A100 --driver 580 --python 3.10", "2.14.1+cu130"),
        ("A100 --driver 580 --torch 2.4", "2.4.1+cu121"),
        ("A100 --driver 580 --torch cu118", "2.7.1+cu118"),
        ("A100 --driver 580 --torch cpu", "2.16.0+cpu"),
        ("A100 --driver 615 --torch 2.19.1+cu136", "2.19.1+cu136"),
        ("Novel=8.9 --driver 550", "2.14.1+cu126"),
    ],
)
def test_choice(cli, arguments, builds):
    assert [
        f"{each['torch']}+{each['variant']}" for each in resolve(cli, arguments)["builds"]
    ] == builds.split()


@pytest.mark.parametrize(
    ("arguments", "status", "cause", "hint"),
    [
        ("K80 --driver 367.48", 1, "no build supports this driver", "375.26"),
        ("gtx680 --driver 470", 1, "no build has kernels", "--torch cpu"),
        ("Orin=8.7 --driver 580 --arch aarch64", 1, "no build has kernels", "--torch cpu"),
        ("B200 --driver 580 --glibc 2.17", 1, "needs glibc 2.28", "container"),
        ("A100 --driver 460.91 --torch 2.8", 2, "needs driver 525.60.13", "--torch 2.7.1+cu118"),
        ("A100 --driver 580 --torch 1.5", 2, "no kernels for the A100", "--torch 1.7.0+cu110"),
        ("gtx1060 --driver 580 --torch 2.9.1+cu128", 2, "no kernels", "--torch 2.9.1+cu126"),
        ("A100 --driver 580 --torch 2.0 --python 3.12", 2, "is built for Python", "Python 3.8 to 3.11"),
        ("A100 --driver 535 --torch 2.17.0", 2, "needs driver 580", "--torch 2.14.1+cu126"),
        ("A100 --driver 12.2", 2, "not an NVIDIA driver version", "not its CUDA Version"),
        ("A100", 2, "driver's version is missing", "--driver"),
        ("rtx6000 --driver 580", 2, "7.5 or 8.9", "compute capability"),
        ("A100 --driver 580 --torch newest!", 2, "not a torch version", "2.4"),
    ],
)
def test_an_impossible_request_names_the_conflict_and_the_nearest_way_out(
    cli, arguments, status, cause, hint
):
    document = resolve(cli, arguments, expect=status)
    assert cause in document["error"] and hint in document["hint"]


def test_companions_pins_python_and_reasons(cli):
    document = resolve(cli, "gtx1060 --driver 470 --torch 2.0")
    build = document["build"]
    assert (build["torchvision"], build["torchaudio"], build["python"]) == ("0.15.2", "2.0.2", "3.10")
    assert build["pins"] == ["numpy<2", "setuptools<70"]
    assert any(reason.startswith("Held back") for reason in document["why"])
    assert "needs compute capability 7.0" in document["warnings"][0]
    assert "TRITON_PTXAS_PATH" in resolve(cli, "A100 --driver 470")["warnings"][0]
    assert "older than the rtx4090" in resolve(cli, "rtx4090 --driver 470 --source pypi")["warnings"][0]
    assert "on Python 3.12" in resolve(cli, "A100 --driver 580 --torch 2.3 --python 3.12")["warnings"][0]


@pytest.mark.parametrize(
    ("machine", "sources", "expected"),
    [
        (Machine(), SOURCES, ("pytorch", "cpu")),
        (Machine(), ("pypi", "conda-forge"), ("conda-forge", "cpu")),
        (Machine(), ("pypi",), ("pypi", "cu132")),
        (Machine("linux", "aarch64"), ("pypi",), ("pypi", "cpu")),
        (Machine("macos", "aarch64", (13, 6)), ("pypi",), ("pypi", "cpu")),
    ],
)
def test_with_no_gpu_the_smallest_kind_of_build_wins(machine, sources, expected):
    build = best(BuildRequest(machine, sources=sources))
    assert (build.source, build.variant) == expected


@pytest.mark.parametrize(
    ("name", "expected"), [("a100", "2.7.1+cu118"), ("b200", "2.13.0+cu129"), (None, "2.7.1+cu118")]
)
def test_the_widest_build_while_the_probe_is_queued(name, expected):
    gpu = identify(name, None) if name else Gpu("GPU", None, None)
    assert choose_widest(BuildRequest(gpus=(gpu,)))[0].build.label == expected


def test_a_failure_rules_out_every_build_that_would_fail_alike():
    request = BuildRequest(gpus=(identify("A100", "580"),))
    failed = failing_alike(best(request), "driver")
    assert best(BuildRequest(gpus=request.gpus, failed=failed)).label == "2.14.1+cu126"


def test_a_kept_build_mentions_the_upgrade():
    gpus = (identify("A100", "580"),)
    old = best(BuildRequest(gpus=gpus, constraints=TorchConstraints(torch=SpecifierSet("==2.4.1"))))
    assert "--upgrade would move to torch 2.16.0" in keep(old, "3.12", BuildRequest(gpus=gpus)).why[1]


@pytest.mark.parametrize(
    ("name", "capability"),
    [
        ("A100", "8.0"),
        ("a100_80gb", "8.0"),
        ("A10", "8.6"),
        ("gtx1060", "6.1"),
        ("GeForce GTX 1080 Ti", "6.1"),
        ("Tesla P100-PCIE...", "6.0"),
        ("NVIDIA RTX PRO ...", "12.0"),
        ("NVIDIA GeForce RTX 3060 ...", "8.6"),
        ("NVIDIA GeForce RTX 3050 Laptop GPU", "8.6"),
        ("Tesla K40", "3.5"),
        ("v100-sxm2-32gb", "7.0"),
        ("nvidia_a100_3g.40gb", "8.0"),
        ("GRID A100-20C", "8.0"),
        ("rtx_2080_ti", "7.5"),
        ("l4", "8.9"),
        ("sm_86", "8.6"),
    ],
)
def test_gpu_names(name, capability):
    assert identify(name, None).capability == numbers(capability)


@pytest.mark.parametrize(
    "name", ["NVIDIA GeForce ...", "TITAN X", "RTX 4000", "GTX 960M", "A1", "Radeon VII", "RTX", ""]
)
def test_a_name_that_leaves_doubt_is_never_guessed(name):
    with pytest.raises(UsageError):
        identify(name, None)


def test_every_gpu_in_the_table_is_known_by_its_own_name():
    for row in read_table("gpus"):
        assert identify(f"NVIDIA {row['name']}", None).capability == numbers(row["capability"]), row


# The rules again, written from their sources and not from the code.
FLOORS = {"80": "375.26", "90": "384.81", "92": "396.26", "100": "410.48", "101": "418.39", "102": "440.33"}
FLOORS |= {"110": "450.36.06", "11": "450.80.02", "12": "525.60.13", "13": "580"}
CAPABILITIES = [numbers(row["capability"]) for row in read_table("capabilities")]
DRIVERS = [
    "367.48",
    "384.81",
    "410.48",
    "418.87.01",
    "440.100",
    "450.51.06",
    "470.82.01",
    "525.60.11",
    "535.54.03",
    "580.65.06",
    "610.43.02",
]


def works(build, gpu, machine):
    digits = build.variant.removeprefix("cu")
    return (
        build.variant != "cpu"
        and (build.os, build.arch) == ("linux", machine.arch)
        and build.min_system <= machine.system
        and numbers(gpu.driver) >= numbers(FLOORS.get(digits) or FLOORS[digits[:2]])
        and any(major == gpu.capability[0] and minor <= gpu.capability[1] for major, minor in build.kernels)
    )


@settings(max_examples=250)
@given(
    gpus=st.lists(
        st.builds(Gpu, st.just("GPU"), st.sampled_from(CAPABILITIES), st.sampled_from(DRIVERS[::-1])),
        min_size=1,
        max_size=3,
        unique=True,
    ),
    machine=st.builds(
        Machine,
        st.just("linux"),
        st.sampled_from(["x86_64"] * 3 + ["aarch64"]),
        st.sampled_from([(2, 36), (2, 28), (2, 17), (2, 12)]),
    ),
    torch=st.sampled_from(["", "", "<2", ">=2.4", "1.13", "2.9"]),
    python=st.sampled_from(["", "", "3.7", "3.9", "3.12", "3.14"]),
    sources=st.sampled_from([SOURCES, ("pypi",), ("pytorch",)]),
)
def test_no_choice_breaks_a_rule_and_none_is_missed(gpus, machine, torch, python, sources):
    constraints = TorchConstraints(
        parse_torch(torch)[0], python=SpecifierSet(f"=={python}.*" if python else "")
    )

    def allowed(build):
        wanted = build.torch in constraints.torch and (not python or python in build.pythons)
        return wanted and build.source in sources and build.source != "conda-forge" and build.torchvision

    try:
        choices = choose(BuildRequest(machine, tuple(gpus), constraints, sources))
    except ProvisionError as error:
        assert error.hint
        assert not all(any(allowed(b) and works(b, gpu, machine) for b in catalogue()) for gpu in gpus)
        return
    assert sorted(map(str, gpus)) == sorted(str(gpu) for choice in choices for gpu in choice.gpus)
    for choice in choices:
        assert allowed(choice.build) and all(works(choice.build, gpu, machine) for gpu in choice.gpus)
        assert choice.python in choice.build.pythons and choice.python == (python or choice.python)
        newer = (b for b in catalogue() if b.version > choice.build.version and allowed(b))
        if any(all(works(b, gpu, machine) for gpu in choice.gpus) for b in newer):
            assert any(reason.startswith("Passed over") for reason in choice.why)
