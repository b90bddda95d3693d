"""Packages that the user installed by hand go on to the next version, or are named."""

import json
from collections.abc import Callable
from typing import Any

from provision.cluster.cluster import Cluster
from provision.cluster.facts.site import with_setup
from provision.core.errors import last_line
from provision.core.formatting import some
from provision.environments.install.conda import Conda
from provision.environments.install.install_job import run_install
from provision.environments.payloads import CARRY_OVER
from provision.environments.target import EnvTarget, InstallStep
from provision.environments.versions import EnvVersion
from provision.jobs.setup import setup_failure
from provision.ssh.script import Value, quote


def carry_over(
    cluster: Cluster, current: EnvVersion, target: EnvTarget, conda: Callable[[], Conda], wait_s: float
) -> InstallStep | None:
    old = cluster.layout.prefix(cluster.env_name, current.id)
    found = left = _look(cluster, old, target)
    # conda-forge's torch would replace the chosen one.
    brings_torch = any(each.startswith("pytorch=") for each in found["conda"])
    specs = found["conda"] if target.contents.manager == "conda" and not brings_torch else []
    if found["pip"] or specs:
        values: dict[str, Value] = {"OLD": old, "NEW": target.prefix, "PACKAGES": found["pip"]}
        values |= {"CONDA": conda().command if specs else None, "CONDA_SPECS": specs}
        key, files = f"carry-{cluster.env_name}-{target.version}", {"carry_over.py": CARRY_OVER}
        with cluster.ui.step("Carrying over the packages that were installed by hand"):
            job = run_install(cluster, key, ["carry_over.sh"], values, files, wait_s)
        if not job.succeeded:
            raise setup_failure(job, "could not carry over the packages that were installed by hand")
        left = _look(cluster, old, target)
    reasons = left["left"] | dict.fromkeys([*left["conda"], *left["pip"]], "it could not be installed there")
    for reason in dict.fromkeys(reasons.values()):
        names = ", ".join(name for name in reasons if reasons[name] == reason)
        advice = "to keep a package, list it in the requirements"
        cluster.ui.tell("warning", f"{names}, installed by hand, is not carried over: {reason}; {advice}")
    if not (carried := [name for name in (*found["pip"], *found["conda"]) if name not in reasons]):
        return None
    cluster.ui.tell("note", f"Carried over, as installed by hand: {some(carried)}.")
    return InstallStep("carry", True, f"{some(carried)} into {target.prefix}")


def _look(cluster: Cluster, old: str, target: EnvTarget) -> dict[str, Any]:
    words = " ".join(map(quote, [target.python, "-IB", "-c", CARRY_OVER, "look", old, target.prefix]))
    output = cluster.remote.run(with_setup(cluster.setup, f"section found\n{words}"), timeout=600)
    if output.status:
        cause = f"cannot tell what was installed by hand in {old}: {last_line(output.stderr)}"
        cluster.ui.tell("warning", cause)
        return {"pip": [], "conda": [], "left": {}}
    found: dict[str, Any] = json.loads(output.section("found"))
    return found
