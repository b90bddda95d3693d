"""`provision init`: make a playbook by looking at the site."""

import re
from pathlib import Path
from typing import Any

from provision.cluster.cluster import Cluster, open_cluster
from provision.cluster.facts import reach
from provision.cluster.facts.site import with_setup
from provision.config.playbook_folders import user_folder
from provision.config.settings import Settings
from provision.config.yaml_file import as_yaml
from provision.core import records
from provision.core.errors import UsageError
from provision.core.frozen import frozen
from provision.core.safe_text import slug
from provision.core.sources import SOURCES
from provision.core.ui import UI
from provision.schedulers.registry import schedulers
from provision.ssh.script import Output, script

MAX_LISTED = 8


@frozen
class DiscoveryResult:
    path: Path
    text: str
    facts: dict[str, Any]


def init(settings: Settings, name: str | None, output: Path | None, ui: UI) -> DiscoveryResult:
    host = settings.name.rpartition("@")[2]
    labels = [label for label in host.split(".") if not re.fullmatch(r"(login|ssh|head)\d*|\d+", label)]
    path = output or user_folder() / f"{slug(name or next(iter(labels), host))}.yaml"
    if path.exists() and ui.ask("confirm", f"Replace {path}?") != "yes":
        raise UsageError(f"{path} is there already", "give another --name, or replace it with --yes")
    with open_cluster(settings, ui) as cluster, ui.step("Looking around"):
        probe = reach.reach_script(cluster.sources, cluster.site.login.machine)
        body = f"{probe}\n{script(__file__, 'offerings.sh')}"
        facts = _facts(cluster, cluster.remote.run(with_setup(cluster.setup, body)))
    text = _playbook(cluster.settings, facts, path)
    records.replace_file(path, text)
    return DiscoveryResult(path, text, facts)


def _facts(cluster: Cluster, output: Output) -> dict[str, Any]:
    site, scheduler = cluster.site, cluster.scheduler
    accounts, qos = scheduler.accounts()
    modules = re.findall(
        r"(?im)^((?:\w*conda|miniforge|python|cuda)\w*(?:/[\w.+/-]*\w)?)(?:\(.*\))?$",
        output.section("modules"),
    )
    answering = reach.parse_reach(output.section("reach"))
    return {
        "scheduler": scheduler.name
        if scheduler.has_queue
        else "local"
        if cluster.settings.is_local
        else "ssh",
        "partition": scheduler.partition,
        "partitions": [
            {
                "name": each.name,
                "gpus": {gpu_type or "untyped": count for gpu_type, count in each.gpus.items()},
                "time_limit": each.time_limit,
                "default": each.is_default,
            }
            for each in scheduler.all_partitions.values()
        ],
        "gpus": [card.name for card in site.login.smi.cards] if site.login.smi else [],
        "accounts": accounts,
        "qos": qos,
        "modules": modules,
        "scratch": output.section("scratch").replace(f"/{site.user}", "/{user}") or None,
        "reachable": [source for source in SOURCES if source in answering],
    }


def _playbook(settings: Settings, facts: dict[str, Any], path: Path) -> str:
    playbook, parent = settings.playbook, settings.playbook_path
    lines = [_comment(f"Made by `provision init`. Use it with: provision --cluster {path.stem}")]
    if parent and parent != path:
        lines.append(f"extends: {as_yaml(settings.reference)}")
    access = {"host": playbook.host, "user": playbook.user, "via": playbook.via}
    lines += [f"{key}: {as_yaml(value)}" for key, value in access.items() if value]
    lines.append(f"scheduler: {facts['scheduler']}  {_listing('GPUs', facts['gpus'])}")
    if playbook.root or facts["scratch"]:
        root = as_yaml(playbook.root or f"{facts['scratch']}/provision")
        lines.append(f"root: {root}  # if scratch is purged, the next run repairs it")
    if facts["partition"]:
        lines += [f"{facts['scheduler']}:", *(f"  {line}" for line in _scheduler_lines(facts))]
    if facts["modules"]:
        lines += ["env:", f"  modules: []  {_listing('none is needed; the site has', facts['modules'])}"]
    reachable = ", ".join(facts["reachable"]) or "no package site, so your laptop will upload them"
    lines.append(f"offline: {as_yaml(not facts['reachable'])}  # the login node reaches {reachable}")
    return "".join(f"{line.rstrip()}\n" for line in lines)


def _scheduler_lines(facts: dict[str, Any]) -> list[str]:
    lines = [f"{schedulers()[facts['scheduler']].queue_word}: {as_yaml(facts['partition'])}"]
    for each in sorted(facts["partitions"], key=lambda each: not each["gpus"])[:MAX_LISTED]:
        gpus = ", ".join(f"{count} x {gpu_type}" for gpu_type, count in each["gpus"].items()) or "no GPU"
        lines.append(_comment(f"  {each['name']}: {gpus}; time limit {each['time_limit']}"))
    if accounts := facts["accounts"]:
        line = f"account: {as_yaml(accounts[0])}"
        lines.append(line if len(accounts) == 1 else f"{_comment(line)}  {_listing('one of', accounts)}")
    if len(facts["qos"]) > 1:
        lines.append(_listing("qos can be", facts["qos"]))
    return lines


def _listing(title: str, words: list[str]) -> str:
    more = ", ..." if len(words) > MAX_LISTED else ""
    return _comment(f"{title}: {', '.join(words[:MAX_LISTED])}{more}") if words else ""


def _comment(text: str) -> str:
    return "# " + "".join(character if character.isprintable() else " " for character in text)
