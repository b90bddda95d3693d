"""The nodes that jobs keep off. The list is on the cluster, where a job adds to it with the laptop shut."""

import re
import time
from dataclasses import asdict

from provision.cluster.cluster import Cluster
from provision.core.errors import UsageError, suggest
from provision.core.records import Record
from provision.core.units import expand_nodes
from provision.ssh.script import quote


def listed(cluster: Cluster) -> list[Record]:
    return [{"node": node, **asdict(entry)} for node, entry in sorted(cluster.site.excluded.items())]


def exclude(cluster: Cluster, node: str, seconds: int, reason: str) -> None:
    partitions = cluster.scheduler.all_partitions.values()
    known = {each.name for partition in partitions for each in partition.nodes}
    known = known or {*expand_nodes(cluster.settings.playbook.nodes)} or {cluster.site.login.name}
    if node not in known or not re.fullmatch(r"\w[\w.-]*", node):
        hint = suggest(node, sorted(known)[:200])
        raise UsageError(f"there is no node '{node}' in {cluster.settings.name}", hint)
    folder, text = quote(cluster.layout.excluded), f"{int(time.time()) + seconds} {' '.join(reason.split())}"
    body = f"make_private {folder} && write_file {folder}/{node} {quote(text)}"
    cluster.remote.run(body).check(f"exclude {node}")


def readmit(cluster: Cluster, node: str) -> None:
    if node not in cluster.site.excluded:
        raise UsageError(f"{node} is not excluded", "`provision health exclude` lists those that are")
    cluster.remote.run(f"rm -f {quote(f'{cluster.layout.excluded}/{node}')}").check(f"readmit {node}")
