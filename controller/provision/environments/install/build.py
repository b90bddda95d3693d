"""Building one version of the environment, beside any others, and checking it."""

import json
import re
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial

from provision.cluster.cluster import Cluster
from provision.cluster.facts.disk import GIB
from provision.core import records
from provision.core.errors import ProvisionError
from provision.core.formatting import some
from provision.environments.install import package_lists
from provision.environments.install.base_version import copy_values
from provision.environments.install.conda import Conda
from provision.environments.install.install_job import run_install
from provision.environments.install.locked_files import LockedFiles
from provision.environments.install.package_sources import PackageSources
from provision.environments.install.source_builds import SourceBuilds
from provision.environments.payloads import EXAMINE, RELOCATE, REUSE_BYTECODE
from provision.environments.target import EnvTarget
from provision.environments.versions import EnvCheck, EnvVersion, installed_builds
from provision.jobs.job import JobInfo
from provision.jobs.setup import setup_failure
from provision.metrics.agent import STARTUP
from provision.ssh.script import Value, key_values

_NETWORK_TROUBLE = re.compile(
    r"(?i)failed to (fetch|download)|error sending request|CondaHTTPError|CondaSSLError"
)
_DAMAGED_CACHE = re.compile(r"CondaVerificationError|files are missing|appears to be corrupted|os error 2\b")
_NO_SUCH_BUILD = re.compile(
    r"No solution found|PackagesNotFound|Unsatisfiable|ImportError|OSError|ModuleNotFound"
)


class BuildFailed(ProvisionError):
    """Another source, or another build, may do better."""

    source_failed = False


def require_room(cluster: Cluster, targets: list[EnvTarget], carried: bool) -> None:
    """Measured installs, rounded up. A build that is installed already is hard-linked from the cache."""
    installed = installed_builds(cluster)
    size, files = 0.0, 0
    for target in targets:
        build = target.choice.build
        full = 0.5 if build.label in installed else (7 if build.cuda else 2.5) * (1.5 if carried else 1)
        size += (full + (5 if target.contents.cuda_toolkit and build.cuda else 0)) * GIB
        files += 10_000 if build.label in installed else 60_000
    cluster.site.disk.require(size, files)


def build_version(
    cluster: Cluster,
    package_sources: PackageSources,
    get_conda: Callable[[], Conda],
    target: EnvTarget,
    from_flag: bool,
    queue_wait_s: float,
    base: EnvVersion | None,
    carries_git: bool = False,
) -> EnvTarget:
    """From a copy of `base`, if that works."""
    build, contents = target.choice.build, target.contents
    again = partial(build_version, cluster, package_sources, get_conda, target, from_flag, queue_wait_s)
    conda = get_conda() if contents.manager == "conda" and not base else None
    builds = SourceBuilds(cluster, package_sources, target, carries_git)
    lists = package_lists.for_target(builds)
    conda = conda or (get_conda() if lists.values["TOOLKIT_SPECS"] else None)
    record = {
        "build": asdict(build),
        "python": target.choice.python,
        "contents": asdict(contents),
        "from_flag": from_flag,
        "conda_base": conda.base if conda else base and base.record["conda_base"],
        "sources": sorted({*package_sources.direct, build.source}),
        "created": time.time(),
    }
    values: dict[str, Value] = {
        "VERSION": target.prefix.rpartition("/")[0],
        "CONDA": conda.command if conda else None,
        "AGENT": cluster.layout.agent("current"),
        "COMPANIONS": "torchvision torchaudio" if contents.torchaudio else "torchvision",
        "SITE_PACKAGES": contents.site_packages,
        "HAS_POST_INSTALL": bool(contents.post_install),
        "CLEAN_CACHE": cluster.settings.playbook.env.clean_cache,
        "AWAITS_COMPILER": False,
        "FRESH_CACHE": False,
        **copy_values(cluster, base, target),
        **lists.values,
        **builds.values,
    }
    files = {
        "examine.py": EXAMINE,
        "startup.py": STARTUP.read_text(encoding="utf-8"),
        "relocate.py": RELOCATE,
        "reuse_bytecode.py": REUSE_BYTECODE,
        "record.json": records.encode(record),
        **lists.files,
        **builds.files,
    }

    def run(name: str, **more: Value) -> JobInfo:
        key, compiles = f"{name}-{cluster.env_name}-{target.version}", name != "environment"
        scripts = ["../startup.sh", "seal.sh", "is_built.sh", "builds.sh", "torch_wheels.sh", f"{name}.sh"]
        return run_install(cluster, key, scripts, values | more, files, queue_wait_s, compiles)

    job = run("environment", AWAITS_COMPILER=bool(builds.to_compile))
    if not job.succeeded and not carries_git and "Git operation failed" in job.log_tail:
        cluster.ui.tell("note", "The cluster cannot clone a requirement: fetching it on this machine.")
        return again(base, carries_git=True)
    is_damaged = _DAMAGED_CACHE.search(job.log_tail) or (target.repairs and job.has_exited)
    if not job.succeeded and base and (is_damaged or "stage=copy" in job.result):
        return again(None, carries_git)
    if not job.succeeded and is_damaged and "stage=build" not in job.result:
        cluster.ui.tell("note", "The package cache may be damaged: fetching the packages afresh.")
        only_conda = "stage=python" in job.result and not target.repairs
        job = _afresh(partial(run, "environment", AWAITS_COMPILER=bool(builds.to_compile)), only_conda)
    if job.succeeded and builds.to_compile:
        cluster.ui.tell(
            "note", f"Compiling {some(builds.to_compile)} in a CPU job; later versions reuse the result."
        )
        job = run("compile")
        job = run("environment") if job.succeeded else job
    if job.succeeded and contents.post_install:
        files["post-install.sh"] = "\n".join(contents.post_install)
        job = run("post_install")
    if not job.succeeded:
        raise _failure(cluster, job, target)
    found = EnvCheck(json.loads(job.result)["examined"])
    if problem := found.misfit(target.choice.gpus if build.cuda else ()):
        raise BuildFailed(f"the installed build does not fit: {problem}", "name another with --torch")
    for warning in LockedFiles(package_sources, target).departures(found):
        cluster.ui.tell("warning", warning)
    return replace(target, check=found, is_copy=bool(base))


def _afresh(run: Callable[..., JobInfo], only_conda: bool) -> JobInfo:
    """uv's cache goes last, since torch would then be stored a second time."""
    if only_conda and (
        (job := run(FRESH_CACHE="conda")).succeeded or not _DAMAGED_CACHE.search(job.log_tail)
    ):
        return job
    return run(FRESH_CACHE="all")


def _failure(cluster: Cluster, job: JobInfo, target: EnvTarget) -> ProvisionError:
    stage, build = key_values(job.result).get("stage"), target.choice.build
    what = {
        "python": "could not create the environment",
        "torch": f"could not install torch {build.label}",
        "requirements": f"could not install the requirements beside torch {build.label}",
        "toolkit": "could not install the CUDA toolkit or the compilers",
        "post_install": "a post-install command failed",
    }.get(stage or "", f"torch {build.label} was not installed whole")
    name = (stage or "").partition("build ")[2]
    is_the_project = any(each["name"] == name and each["path"] == "." for each in target.contents.local)
    hint = "if the project is no package, set `package = false` under [tool.uv]" if is_the_project else None
    error = setup_failure(
        replace(job, log_tail=_gist(job.log_tail)), f"could not build {name}" if name else what, hint
    )
    if stage in ("torch", "import") and error.stage != "disk" and job.has_exited:
        unreachable = bool(_NETWORK_TROUBLE.search(job.log_tail))
        if unreachable or _NO_SUCH_BUILD.search(job.log_tail):
            error = BuildFailed(error.cause, error.hint)
            # A mirror that lacks this build is likely to lack the next best too.
            is_missing = build.source == "pytorch" and "No solution found" in job.log_tail
            error.source_failed = unreachable or is_missing
    return error


def _gist(log: str) -> str:
    """uv and conda explain over many lines, and end with advice: the explanation becomes the last line."""
    starts = [match.start() for match in re.finditer(r"(?m)^\s*(error: |\xd7 |\w+Error: )", log)]
    if not starts:
        return log
    explanation = re.split(
        r"\n\s*(?:hint|help):|\nCurrent channels", log[starts[-1] :].strip().removeprefix("error: ")
    )[0]
    line = " ".join(re.sub(r"[^ -~]", " ", explanation).split()).replace(" cause: ", ": ")
    return (
        f"{log}\n{line if len(line) <= 500 else f'{line[:250]} ... {line[-245:]}'}"  # the first cause is last
    )
