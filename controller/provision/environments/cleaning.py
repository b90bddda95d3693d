"""Removing what provision installed. A root may be shared, so inventory.sh lists only what bears our records."""

import re
from collections import defaultdict
from typing import Any

from provision.cluster.cluster import Cluster
from provision.core import cluster_state
from provision.core.errors import TemporaryError, UsageError
from provision.core.formatting import some
from provision.core.frozen import frozen
from provision.core.safe_text import slug
from provision.environments.activation import set_bashrc_line
from provision.environments.manage import env_names
from provision.environments.versions import IMAGE_FILE, Selection, image_of
from provision.jobs.job import JobInfo
from provision.schedulers.attempts import ATTEMPT_FUNCTIONS
from provision.ssh.script import script

_VERSION = re.compile(r"envs/([^/]+)/versions/([0-9a-f]{10}-\d+)")
_JOB = re.compile(r"jobs/((?:probe|proof|install|sources)-\d{6}-\d{6}-[0-9a-f]{4})")
_AGENT = re.compile(r"agent/([0-9a-f]{10})")
_SNAPSHOT = re.compile(r"snapshots/[^/]+/(?:[0-9a-f]{10}|latest)")
_TOOL = re.compile(r"tools/[a-z]+-[0-9a-f]{10}-[0-9a-f]{6}")
_WHEEL = re.compile(r"wheels/[0-9a-f]{10}")
_IMAGE = re.compile(r"images/([0-9a-f]{10})")
_OF_NODE = re.compile(r"(?:standing|excluded)/[^/]+")
_TURN = re.compile(r"turns/[^/]+/\d+")
_ENV_FILES = ("activate", "selection.json", "choices.json", IMAGE_FILE, "by-gpu", "current")


@frozen
class Inventory:
    paths: list[str]  # under the root
    busy: set[str]  # versions that a job or a process is using, and jobs that are running
    stale: list[str]  # tools whose Python has gone
    edited: set[str]  # snapshots that hold the user's work
    cache: list[str]  # the package cache, or if it holds other things too, our parts of it
    needed_by: dict[str, list[str]]  # the jobs that `rerun` would take each snapshot, version or image for


def clean(cluster: Cluster, everything: bool, dry_run: bool) -> dict[str, Any]:
    inventory = _inventory(cluster)
    if everything:
        _refuse_if_busy(inventory.busy)
        doomed = [
            path
            for path in inventory.paths
            if any(
                p.fullmatch(path)
                for p in (_VERSION, _JOB, _AGENT, _SNAPSHOT, _TURN, _TOOL, _WHEEL, _IMAGE, _OF_NODE)
            )
        ]
        doomed += [f"envs/{name}/{file}" for name in env_names(cluster) for file in _ENV_FILES]
        doomed += [
            f"tickets/{key}"
            for key, job in cluster.setup_jobs.by_key.items()
            if _JOB.fullmatch(f"jobs/{job.id}")
        ]
        doomed += [
            "conda-base",
            "apptainer",
            "agent/current",
            "jobs/locks",
            *(path for path in inventory.paths if path.endswith("-rules.json")),
        ]
    else:
        queued = (f"jobs/{job.id}" for job in cluster.setup_jobs.by_key.values() if not job.is_over)
        _refuse_if_busy({path for path in (*inventory.busy, *queued) if _is_install(path)})
        doomed = [path for path in inventory.paths if _is_spare(cluster, path, inventory)]
    doomed = [*inventory.cache, *(path for path in doomed if path in inventory.paths)]
    if edited := [path for path in doomed if path in inventory.edited]:
        cluster.ui.tell("note", f"Keeping code that was edited there: {some(edited)}.")
        doomed = [path for path in doomed if path not in inventory.edited]
    _say_what_is_lost(cluster, doomed, inventory)
    question = f"Remove everything that provision installed under {cluster.layout.root}?"
    if everything and doomed and not dry_run:
        _confirm(cluster, question)
        for key, job in cluster.setup_jobs.by_key.items():
            if not job.is_over and job.scheduler_id and f"tickets/{key}" in doomed:
                cluster.remote.run(job.scheduler.cancel_script(job.scheduler_id, job.folder))
        if cluster.layout.root in cluster.site.bashrc:
            set_bashrc_line(cluster, None)
    removed = _remove(cluster, doomed, dry_run)
    if everything and not dry_run:
        cluster_state.forget_env(cluster.settings.reference)
    return removed


def remove_env(cluster: Cluster, name: str) -> dict[str, Any]:
    inventory = _inventory(cluster)
    versions = [path for path in inventory.paths if (found := _VERSION.fullmatch(path)) and found[1] == name]
    versions += [
        path
        for path in inventory.paths
        if (found := _IMAGE.fullmatch(path)) and _envs_with_image(cluster, found[1]) == [name]
    ]
    _refuse_if_busy({path for path in inventory.busy if _is_install(path)})
    if inventory.busy & {*versions}:
        jobs = [job.id for job in cluster.tracker.read() if not job.is_over and job.record["env"] == name]
        cause = f"the environment {name} is in use" + f" by {some(jobs)}" * bool(jobs)
        raise TemporaryError(cause, "run this again when the jobs that use it have ended")
    _say_what_is_lost(cluster, versions, inventory)
    _confirm(cluster, f"Remove the environment {name} from {cluster.settings.name}?")
    own_files = [path for file in _ENV_FILES if (path := f"envs/{name}/{file}") in inventory.paths]
    removed = _remove(cluster, [*own_files, *versions], dry_run=False)
    cluster_state.forget_env(cluster.settings.reference, name)
    return removed


def _is_spare(cluster: Cluster, path: str, inventory: Inventory) -> bool:
    """The versions in use and the last before them stay, as do the jobs that hold facts and proofs."""
    if path in inventory.busy:
        return False
    if version := _VERSION.fullmatch(path):
        selection = Selection.of(cluster, version[1])
        earlier = [Selection(each["default"], each["by_gpu"], []).versions for each in selection.history[:1]]
        # A queued proof needs its version.
        awaited = any(not job.is_over for job in cluster.setup_jobs.by_key.values())
        return not awaited and version[2] not in selection.versions.union(*earlier)
    if job := _JOB.fullmatch(path):
        return job[1] not in {each.id for each in cluster.setup_jobs.by_key.values()}
    if _SNAPSHOT.fullmatch(path):
        store = path.removesuffix("latest")
        return not any(each.startswith(store) for each in inventory.needed_by)
    if image := _IMAGE.fullmatch(path):
        return not _envs_with_image(cluster, image[1])
    if _TOOL.fullmatch(path):
        return path in inventory.stale
    agent = _AGENT.fullmatch(path)
    return agent is not None and agent[1] != cluster.site.agent[0] and not inventory.busy


def _envs_with_image(cluster: Cluster, image: str) -> list[str]:
    return [name for name in env_names(cluster) if image_of(cluster, name).get("id") == image]


def _inventory(cluster: Cluster) -> Inventory:
    live = cluster.scheduler.live_ids()
    body = script(__file__, "../transfer/count_snapshot.sh", "inventory.sh", ROOT=cluster.layout.root)
    output = cluster.remote.run(f"{ATTEMPT_FUNCTIONS}\n{body}", timeout=300).check("list what is installed")
    jobs = [job for job in cluster.tracker.read() if not job.home]
    unfinished = [job for job in jobs if not job.is_over]
    live |= {task.id for job in unfinished for task in job.tasks or [job]}
    users = (line.rpartition("/used-by-") for line in output.section("users").splitlines())
    busy = {*output.section("busy").splitlines(), *(version for version, _, job in users if job in live)}
    for job in unfinished:  # one that is still queued has marked nothing yet
        project = job.record.get("project_name") or slug(job.record["project"] or "")
        busy |= {f"jobs/{job.id}", f"snapshots/{project}/{job.record['snapshot']}"}
        if name := job.record["env"]:
            versions = job.record.get("env_versions", Selection.of(cluster, name).versions)
            top = "images" if image_of(cluster, name) else f"envs/{name}/versions"
            busy |= {f"{top}/{version}" for version in versions}
    paths = output.section("paths").splitlines()
    cache = [path for path in paths if path.startswith("package-cache/")]
    is_all_ours = cache and len(cache) == len(output.section("cache").splitlines())
    return Inventory(
        paths,
        busy,
        output.section("stale").splitlines(),
        {*output.section("edited").splitlines()},
        ["package-cache"] if is_all_ours else cache,
        _needed_by(jobs),
    )


def _needed_by(jobs: list[JobInfo]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for job in (job for job in jobs if "provenance" in job.record and not job.role):
        record = job.record
        top = "images" if record["image"] else f"envs/{record['env']}/versions"
        code = [f"snapshots/{record['project_name']}/{record['snapshot']}"] if record["snapshot"] else []
        for path in (*code, *(f"{top}/{version}" for version in record["env_versions"])):
            found[path].append(job.id)
    return dict(found)


def _say_what_is_lost(cluster: Cluster, doomed: list[str], inventory: Inventory) -> None:
    for is_code in (True, False):
        paths = (path for path in doomed if path.startswith("snapshots/") == is_code)
        if jobs := sorted({job for path in paths for job in inventory.needed_by.get(path, [])}):
            rebuilt = "It builds their environments again, but not one with packages or an image from a file"
            text = (
                f"Without their code, `rerun` cannot repeat {some(jobs)}."
                if is_code
                else f"`rerun` needs some of this for {some(jobs)}. {rebuilt}."
            )
            cluster.ui.tell("note", text)


def _is_install(path: str) -> bool:
    return path.startswith("jobs/install-") and bool(_JOB.fullmatch(path))


def _refuse_if_busy(busy: set[str]) -> None:
    if any(map(_is_install, busy)):
        raise TemporaryError("an install is under way", "wait for it, or run `provision cancel --installs`")
    if busy:
        is_agent = min(busy).startswith("standing/")
        hint = (
            "run `provision agent stop` first"
            if is_agent
            else "run this again when the jobs that use it have ended"
        )
        raise TemporaryError(f"{min(busy)} is in use", hint)


def _confirm(cluster: Cluster, question: str) -> None:
    if cluster.ui.ask("confirm", question) != "yes":
        raise UsageError("nothing was removed", "answer yes, or give --yes")


def _remove(cluster: Cluster, paths: list[str], dry_run: bool) -> dict[str, Any]:
    with cluster.ui.step("Measuring" if dry_run else "Removing"):
        body = script(__file__, "remove.sh", ROOT=cluster.layout.root, PATHS=paths, DRY_RUN=dry_run)
        output = cluster.remote.run(body, timeout=3600).check("remove them") if paths else None
    freed = int(output.section("kib") or 0) * 1024 if output else 0
    return {"root": cluster.layout.root, "dry_run": dry_run, "removed": paths, "freed_bytes": freed}
