"""Telling whether a node sees the same root as the login host. A folder of the same name proves nothing."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from provision.cluster.cluster import Cluster
from provision.ssh.script import quote


@contextmanager
def root_witness(cluster: Cluster) -> Iterator[str]:
    """A path that exists only on the file system that holds the host's root."""
    if jobs := [*cluster.setup_jobs.by_key.values()]:
        yield jobs[0].folder
    elif cluster.connector.read_only:
        yield cluster.site.disk.folder  # a dry run writes nothing, so it has to give the benefit of the doubt
    else:
        path = f"{cluster.site.disk.folder}/.provision-witness-{secrets.token_hex(4)}"
        cluster.remote.run(f"touch {quote(path)}").check(f"write in {cluster.site.disk.folder}")
        try:
            yield path
        finally:
            cluster.remote.run(f"rm -f {quote(path)}")


def note_separate_home(cluster: Cluster, on_node: Cluster) -> None:
    """Leaves word on the host that the node keeps jobs of its own, unless the node can see that word."""
    folder = f"{cluster.layout.root}/nodes"
    mark = quote(f"{folder}/{on_node.node}")
    if not on_node.node or cluster.site.login.name == on_node.site.login.name:
        return
    cluster.remote.run(f"make_private {quote(folder)} && touch {mark}").check(f"write in {folder}")
    on_node.remote.run(f"ls {quote(folder)}; rm {mark}")
