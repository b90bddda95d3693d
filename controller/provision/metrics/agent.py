"""Deploying the agent. Each version has its own folder, so that a running job keeps the one it started with."""

import hashlib
import io
import zipfile
from importlib.util import find_spec
from pathlib import Path

import provision_agent
from provision.cluster.cluster import Cluster
from provision.config import schema
from provision.core import units
from provision.core.fingerprint import fingerprint
from provision.core.records import Record
from provision.ssh.script import quote
from provision_agent.supervisor import entry_points

STARTUP = Path(provision_agent.__file__).with_name("startup") / "sitecustomize.py"


def agent_files() -> dict[str, bytes]:
    own = Path(provision_agent.__file__).parent
    nvml, client = find_spec("pynvml"), find_spec("prometheus_client")
    assert nvml and nvml.origin and client and client.origin
    # Inside the package, where it cannot hide a pynvml that the user installs.
    files = {"provision_agent/pynvml.py": Path(nvml.origin).read_bytes()}
    scripts = [STARTUP.parent / name for name in ("bin/uv", "enter", "unpack.sh")]
    for path in [*sorted(own.rglob("*.py")), *scripts]:
        files[path.relative_to(own.parent).as_posix()] = path.read_bytes()
    top = Path(client.origin).parent
    for path in sorted(top.rglob("*.py")):
        name = path.relative_to(top.parent).as_posix()
        files[f"provision_agent/bundled/{name}"] = path.read_bytes() or b"\n"
    return files | {entry_points.ARCHIVE: _archive(entry_points.FILES)}


def _archive(texts: dict[str, str]) -> bytes:
    """The same bytes on every laptop, since they go into the agent's version."""
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in texts.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system = 3  # Unix
            archive.writestr(entry, text)
    return content.getvalue()


def ensure_agent(cluster: Cluster, dry_run: bool) -> tuple[str, bool]:
    """Returns the folder to import it from, and whether it was missing."""
    files = agent_files()
    version = fingerprint({name: hashlib.sha256(content).hexdigest() for name, content in files.items()})
    folder = cluster.layout.agent(version)
    is_deployed = cluster.site.agent == (version, sum(name.endswith(".py") for name in files))
    if not is_deployed and not dry_run:
        cluster.remote.put(folder, files)
        link = f"ln -sfn {quote(version)} {quote(cluster.layout.agent('current'))}"
        cluster.remote.run(link).check("link the agent")
    return folder, not is_deployed


def node_settings(metrics: schema.Metrics) -> Record:
    host, _, port = (metrics.serve or "").rpartition(":")
    return {
        "gpus": None,  # all
        "interval_s": max(1, units.seconds(metrics.interval)),
        "serve": [host or "127.0.0.1", int(port)] if port else None,
        "dcgm": metrics.dcgm,
    }
