"""Building one version of the environment, beside any others, and checking it."""

import json
import re
import time
from dataclasses import asdict, replace

from provision.cluster.cluster import Cluster
from provision.cluster.facts.disk import GIB
from provision.core import records
from provision.core.errors import ProvisionError
from provision.core.versions import dotted
from provision.environments.install import package_lists
from provision.environments.install.conda import Conda
from provision.environments.install.install_job import run_install
from provision.environments.install.package_sources import PackageSources
from provision.environments.payloads import EXAMINE
from provision.environments.target import EnvTarget
from provision.environments.versions import EnvCheck, finished_versions
from provision.jobs.job import JobInfo
from provision.jobs.setup import setup_failure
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
    installed = {
        v.build.label for name in cluster.site.versions for v in finished_versions(cluster, name).values()
    }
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
    conda: Conda | None,
    target: EnvTarget,
    from_flag: bool,
    queue_wait_s: float,
) -> EnvTarget:
    build, contents = target.choice.build, target.contents
    record = {
        "build": asdict(build),
        "python": target.choice.python,
        "contents": asdict(contents),
        "from_flag": from_flag,
        "conda_base": conda and conda.base,
        "sources": sorted({*package_sources.direct, build.source}),
        "created": time.time(),
    }
    lists = package_lists.for_target(cluster, package_sources, target)
    values: dict[str, Value] = {
        "VERSION": target.prefix.rpartition("/")[0],
        "CONDA": conda.command if conda else None,
        "AGENT": cluster.layout.agent("current"),
        "COMPANIONS": "torchvision torchaudio" if contents.torchaudio else "torchvision",
        "SITE_PACKAGES": contents.site_packages,
        "HAS_POST_INSTALL": bool(contents.post_install),
        "CLEAN_CACHE": cluster.settings.playbook.env.clean_cache,
        "ARCHITECTURES": ";".join(
            sorted({dotted(gpu.capability) for gpu in target.choice.gpus if gpu.capability})
        ),
        **lists.values,
    }
    files = {"examine.py": EXAMINE, "record.json": records.encode(record), **lists.files}

    def run(name: str, **more: Value) -> JobInfo:
        key, compiles = f"{name}-{cluster.env_name}-{target.version}", name == "post_install"
        scripts = ["seal.sh", f"{name}.sh"]
        return run_install(cluster, key, scripts, values | more, files, queue_wait_s, compiles)

    job = run("environment", FRESH_CACHE=False)
    if not job.succeeded and (_DAMAGED_CACHE.search(job.log_tail) or (target.repairs and job.has_exited)):
        cluster.ui.tell("note", "The package cache may be damaged too: fetching everything afresh.")
        job = run("environment", FRESH_CACHE=True)
    if job.succeeded and contents.post_install:
        files["post-install.sh"] = "\n".join(contents.post_install)
        job = run("post_install")
    if not job.succeeded:
        raise _failure(cluster, job, target)
    found = EnvCheck(json.loads(job.result)["examined"])
    if problem := found.misfit(target.choice.gpus if build.cuda else ()):
        raise BuildFailed(f"the installed build does not fit: {problem}", "name another with --torch")
    return replace(target, check=found)


def _failure(cluster: Cluster, job: JobInfo, target: EnvTarget) -> ProvisionError:
    stage, build = key_values(job.result).get("stage"), target.choice.build
    what = {
        "python": "could not create the environment",
        "torch": f"could not install torch {build.label}",
        "requirements": f"could not install the requirements beside torch {build.label}",
        "toolkit": "could not install the CUDA toolkit",
        "post_install": "a post-install command failed",
    }.get(stage or "", f"torch {build.label} was not installed whole")
    error = setup_failure(replace(job, log_tail=_gist(job.log_tail)), what)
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
    return f"{log}\n{' '.join(re.sub(r'[^ -~]', ' ', explanation).split())[:500]}"
