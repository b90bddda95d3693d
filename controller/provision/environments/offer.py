"""A project that lists its packages, and has no provision.yaml to say so, is asked once whether to use that list."""

from collections.abc import Callable
from typing import Any

from provision.cluster.client import Client
from provision.config.settings import Settings
from provision.config.starter import requirements_in
from provision.core import records
from provision.core.fingerprint import fingerprint
from provision.core.home import state_folder


def settings_with_offer(
    client: Client, uses_env: Callable[[], bool], may_write: bool = True, **flags: Any
) -> Settings:
    settings = client.settings(**flags)
    env, project = settings.playbook.env, settings.checkout
    if (
        settings.project_name
        or not project.is_whole
        or not (name := requirements_in(project.folder))
        or not uses_env()
    ):
        return settings
    answered = state_folder() / "offers" / f"{fingerprint(str(project.folder))}.json"
    if "requirements" in settings.flags and may_write:
        records.save(answered, {"answer": "flag"})
    if (
        env.requirements
        or env.packages
        or env.conda_packages
        or env.existing
        or env.container
        or env.name
        or answered.exists()
    ):
        return settings
    line = f"env: {{requirements: {name}}}"
    question = f"Install the packages of {name}? That writes `{line}` to provision.yaml."
    answer = client.ui.ask("confirm", question) if may_write else None
    if answer == "yes":
        (project.folder / "provision.yaml").write_text(f"env:\n  requirements: {name}\n", encoding="utf-8")
        client.ui.tell("note", f"Wrote provision.yaml, which names {name}.")
        return client.settings(**flags)
    if answer:
        records.save(answered, {"answer": answer})
    else:
        client.ui.tell(
            "warning",
            f"the packages of {name} are not installed; `provision init --project` or --yes has them be",
        )
    return settings
