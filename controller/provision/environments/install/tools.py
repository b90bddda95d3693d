"""Jupyter, TensorBoard, Visdom and code-server, each installed apart, so that their pins never meet a project's."""

from provision.cluster.cluster import Cluster
from provision.cluster.facts.site import with_setup
from provision.core.errors import UsageError
from provision.core.fingerprint import fingerprint
from provision.core.frozen import frozen
from provision.core.sources import OLD_SETUPTOOLS
from provision.environments.install.conda import ensure_conda
from provision.environments.install.install_job import run_install
from provision.environments.install.package_sources import PackageSources
from provision.environments.versions import image_of
from provision.jobs.setup import setup_failure
from provision.ssh.script import Value, key_values, quote, script


@frozen
class Tool:
    module: str  # which must import
    packages: tuple[str, ...]
    source: str | None = None  # built against those, since it does not declare what it needs


TOOLS = {
    "jupyter": Tool("jupyterlab.labapp", ("jupyterlab>=4", "ipykernel")),
    "tensorboard": Tool("tensorboard.default", ("tensorboard", "six", OLD_SETUPTOOLS)),
    "visdom": Tool(
        "visdom.server.app",
        (
            *(OLD_SETUPTOOLS, "wheel", "tornado==6.4.*", "numpy", "scipy", "requests", "six"),
            *("jsonpatch", "websocket-client", "networkx", "pillow"),
        ),
        "visdom==0.2.4",
    ),
}
CODE_SERVER = ["code-server>=4.109"]  # from conda-forge, with its Node.js


def ensure_tool(cluster: Cluster, name: str, env: str | None, queue_wait_s: float) -> str:
    """Returns its Python, which is the environment's own, so that a notebook's kernel can load both."""
    tool = TOOLS[name]
    image = image_of(cluster, env).get("id") if env else None
    stem = (
        f"{cluster.layout.tools}/{name}-{fingerprint([tool.packages, tool.source, *filter(None, [image])])}"
    )
    place: dict[str, Value] = {
        "ACTIVATE": env and f"{cluster.layout.env(env)}/activate",
        "ENTER": image and '. "$0" && exec "$PROVISION_ENTER" "$@"',
    }
    body = script(
        __file__,
        "find_tool.sh",
        STEM=stem,
        MODULE=tool.module,
        **place,
    )
    with cluster.ui.step(f"Looking for {name}"):
        found = key_values(cluster.remote.run(with_setup(cluster.setup, body), 600).section("tool"))
    if "python" not in found:
        raise UsageError(f"{name} needs Python 3.8 or later", "set env.python, and leave out --no-env")
    if "works" not in found:
        with cluster.ui.step(f"Installing {name}"):
            _install(cluster, name, found, place, queue_wait_s)
    return f"{found['folder']}/bin/python"


def ensure_code_server(cluster: Cluster, queue_wait_s: float) -> str:
    """Returns its conda prefix."""
    machine = cluster.site.login.machine
    name = f"code-{fingerprint(CODE_SERVER)}-{fingerprint([machine.os, machine.arch])[:6]}"
    prefix = f"{cluster.layout.tools}/{name}"
    if not cluster.remote.run(f"cd {quote(prefix)} && [ -e .complete ] && bin/node --version").status:
        return prefix
    with cluster.ui.step("Installing code-server"):
        package_sources = PackageSources(cluster, machine, False, queue_wait_s)
        carried = package_sources.conda_list(CODE_SERVER)
        conda = ensure_conda(cluster, package_sources, False, queue_wait_s)
        values: dict[str, Value] = {"TOOL": prefix, "SPECS": CODE_SERVER, "CONDA": conda.command}
        files = {"conda.txt": carried} if carried else {}
        job = run_install(cluster, f"tool-{name}", ["code_server.sh"], values, files, queue_wait_s)
    if not job.succeeded:
        raise setup_failure(job, "code-server could not be installed")
    return prefix


def _install(
    cluster: Cluster, name: str, found: dict[str, str], place: dict[str, Value], queue_wait_s: float
) -> None:
    tool, package_sources = (
        TOOLS[name],
        PackageSources(cluster, cluster.site.login.machine, False, queue_wait_s),
    )
    packages, sources = [*tool.packages], [*filter(None, [tool.source])]
    if "pypi" not in package_sources.direct:
        resolver = package_sources.laptop.resolver(found["version"])
        wheels = [resolver.file_of(each) for each in resolver.resolve(packages).values()]
        packages = ["--offline", "--no-index", *package_sources.laptop.carry(wheels)]
        sources = sources and [
            "--offline",
            "--no-index",
            *package_sources.laptop.carry([resolver.source_of(sources[0])]),
        ]
    values = {
        "TOOL": found["folder"],
        "PYTHON": found["python"],
        "UV": found.get("uv") or package_sources.laptop.uv(),
    }
    key = f"tool-{found['folder'].rpartition('/')[2]}"
    lists = {"PACKAGES": packages, "SOURCES": sources, "MODULE": tool.module}
    job = run_install(cluster, key, ["tool.sh"], {**values, **lists, **place}, {}, queue_wait_s)
    if not job.succeeded:
        raise setup_failure(job, f"{name} could not be installed")
