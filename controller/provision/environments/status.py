"""What `provision status` says of an environment, noted on the laptop whenever a command has seen it."""

from provision.cluster.cluster import Cluster
from provision.core import cluster_state
from provision.environments import proof
from provision.environments.builds.catalogue import Build
from provision.environments.versions import current_version


def note_status(cluster: Cluster, name: str) -> None:
    if current := current_version(cluster, name):
        note_version(cluster, name, current.build, current.id)
    elif not cluster.settings.playbook.env.existing:
        cluster_state.forget_env(cluster.settings.reference, name)


def note_version(cluster: Cluster, name: str, build: Build, version: str, summary: str | None = None) -> None:
    """With no summary of a proof that has just been run, earlier ones count."""
    summary = summary or proof.standing_summary(cluster, build, cluster.layout.prefix(name, version), version)
    cluster_state.remember(cluster.settings.reference, env=name, torch=build.label, proof=summary)
