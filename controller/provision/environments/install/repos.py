"""Cloning the repositories that `env.repos` names."""

import subprocess
import tempfile
from pathlib import Path

from provision.cluster.cluster import Cluster, repo_folder
from provision.cluster.facts.site import with_setup
from provision.config.schema import Repository
from provision.core.errors import ProvisionError, last_line
from provision.core.platform.system import without_terminal
from provision.environments.install.package_sources import PackageSources
from provision.environments.target import InstallStep
from provision.ssh.script import script

CLONE_TIMEOUT_S = 1800


def ensure_repos(
    cluster: Cluster, package_sources: PackageSources, prefix: str, dry_run: bool
) -> list[InstallStep]:
    """A clone that exists is the user's work, and is never touched."""
    steps = []
    for repo in cluster.settings.playbook.env.repos:
        folder = repo_folder(repo, cluster.settings.root)
        is_missing = folder not in cluster.site.cloned
        if is_missing and not dry_run:
            cluster.ui.tell("activity", f"cloning into {folder}")
            _clone(cluster, package_sources, repo, folder, prefix)
        steps.append(
            InstallStep("repository", is_missing, f"{repo.branch or 'the default branch'} in {folder}")
        )
    return steps


def _clone(
    cluster: Cluster, package_sources: PackageSources, repo: Repository, folder: str, prefix: str
) -> None:
    def clone_from(source: str) -> str | None:
        values = {
            "SOURCE": source,
            "URL": repo.url,
            "BRANCH": repo.branch,
            "FOLDER": folder,
            "PREFIX": prefix,
        }
        output = cluster.remote.run(
            with_setup(cluster.setup, script(__file__, "clone.sh", **values)), CLONE_TIMEOUT_S
        )
        return output.stderr if output.status else None

    problem = clone_from(repo.url)
    if problem:  # the laptop may have the network, or the credentials, that the cluster lacks
        with tempfile.TemporaryDirectory() as scratch:
            if bundle := _bundle(repo, Path(scratch)):
                problem = clone_from(package_sources.laptop.upload([bundle])[0])
    if problem:
        fatal = next((line for line in problem.splitlines() if line.startswith("fatal")), last_line(problem))
        raise ProvisionError(f"could not clone into {folder}: {fatal}", "check env.repos")


def _bundle(repo: Repository, scratch: Path) -> Path | None:
    clone, bundle = scratch / "clone", scratch / "repository.bundle"
    try:
        for arguments in (
            ("clone", "--bare", "--", repo.url, clone),
            ("-C", clone, "bundle", "create", bundle, "--all"),
        ):
            command = ["git", *map(str, arguments)]
            subprocess.run(
                command,
                check=True,
                capture_output=True,
                stdin=subprocess.DEVNULL,
                timeout=CLONE_TIMEOUT_S,
                **without_terminal(),
            )
    except (OSError, subprocess.SubprocessError):
        return None
    return bundle
