"""Deploying the agent. Each version has its own folder, so that a running job keeps the one it started with."""

from importlib.util import find_spec
from pathlib import Path

import provision_agent
from provision.cluster import Cluster
from provision.fingerprint import fingerprint
from provision.remote.script import quote
from provision.steps.step import Step


def agent_files() -> dict[str, bytes]:
    own = Path(provision_agent.__file__).parent
    nvml = find_spec("pynvml")
    assert nvml and nvml.origin
    # Inside the package, where it cannot hide a pynvml that the user installs.
    files = {"provision_agent/pynvml.py": Path(nvml.origin).read_bytes()}
    files |= {
        path.relative_to(own.parent).as_posix(): path.read_bytes() for path in sorted(own.rglob("*.py"))
    }
    client = find_spec("prometheus_client")
    assert client and client.origin
    top = Path(client.origin).parent
    return files | {
        f"provision_agent/bundled/{path.relative_to(top.parent).as_posix()}": path.read_bytes() or b"\n"
        for path in sorted(top.rglob("*.py"))
    }


def ensure_agent(cluster: Cluster, dry_run: bool) -> tuple[str, Step]:
    """Returns the folder to import it from."""
    files = agent_files()
    version = fingerprint({name: content.decode("latin-1") for name, content in files.items()})
    folder, is_deployed = cluster.layout.agent(version), cluster.site.agent == (version, len(files))
    if not is_deployed and not dry_run:
        cluster.remote.put(folder, files)
        cluster.remote.run(f"ln -sfn {quote(version)} {quote(cluster.layout.agent('current'))}").check(
            "link the agent"
        )
    return folder, Step("agent", not is_deployed, f"in {folder}")
