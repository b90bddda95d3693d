"""`provision agent`: the agent on a node with no scheduler, watching all of its GPUs, job or no job."""

import json
from typing import Any

from provision.cluster.cluster import Cluster
from provision.cluster.shared_root import note_separate_home
from provision.core.errors import TemporaryError, UsageError
from provision.core.units import expand_nodes
from provision.metrics.agent import ensure_agent, node_settings
from provision.metrics.watching import watch_cluster
from provision.ssh.script import key_values, script


def control(cluster: Cluster, action: str, node: str | None, monitor: bool = True) -> list[dict[str, Any]]:
    """`start`, `stop` or `status`, on that node or on every one."""
    if cluster.scheduler.has_queue:
        cause = f"{cluster.settings.name} has {cluster.scheduler.title}"
        raise UsageError(cause, "there the agent runs in each job, with nothing to start")
    found = []
    for name in [node] if node else expand_nodes(cluster.settings.playbook.nodes) or [""]:
        try:
            with cluster.ui.step(f"The agent on {name or cluster.settings.name}"):
                found.append(_on_node(cluster, cluster.on_node(name) if name else cluster, action))
        except TemporaryError as error:
            unknown = dict.fromkeys(("running", "serving", "age_s"))
            found.append({"node": name, **unknown, "problem": error.cause})
    if action == "start" and monitor:
        watch_cluster(cluster)
    return found


def _on_node(cluster: Cluster, there: Cluster, action: str) -> dict[str, Any]:
    settings, agent = None, None
    if action == "start":
        settings = json.dumps(node_settings(there.settings.playbook.metrics))
        agent = ensure_agent(there, dry_run=False)[0]
        note_separate_home(cluster, there)
    root = there.layout.root
    body = script(
        __file__, "standing_agent.sh", ROOT=root, ACTION=action, SETTINGS=settings, AGENT_FOLDER=agent
    )
    said = key_values(there.remote.run(body).check(f"{action} the agent").section("agent"))
    is_running = "running" in said
    return {
        "node": there.node or there.site.login.name,
        "running": is_running,
        "serving": f"http://{said['serving']}/metrics" if is_running and said.get("serving") else None,
        "age_s": int(said["age"]) if is_running and said.get("age") else None,
        "problem": (said.get("problem") or None) if is_running or action == "start" else None,
    }
