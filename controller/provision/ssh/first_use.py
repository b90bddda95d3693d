"""Asking for what a shipped playbook cannot know, and keeping the answers in the user's own."""

import io
from dataclasses import replace

from provision.config.playbook_folders import user_folder
from provision.config.schema import Playbook
from provision.config.settings import Settings
from provision.config.text_file import read_text
from provision.config.validation import checked
from provision.core import records
from provision.core.errors import UsageError
from provision.core.home import shipped_folder
from provision.core.ui import UI
from provision.ssh import ssh_config


def completed(settings: Settings, ui: UI, keep_answers: bool) -> Settings:
    answers: dict[str, object] = {}
    values = settings.playbook.given()
    for key in ("host", "user", "via"):
        question = settings.playbook.ask.get(key)
        if not question or values.get(key) or (key == "user" and _names_user(values, settings)):
            continue
        answer = ui.ask("text", f"{settings.name}: {question}: ")
        if answer and answer.strip():
            answers[key] = values[key] = answer.strip()
        elif key != "via":
            raise UsageError(
                f"{settings.name} needs `{key}` ({question})",
                f"run this in a terminal, or put `extends: {settings.name}` and `{key}: ...` "
                f"in {user_folder() / settings.name}.yaml",
            )
        elif answer is not None:
            answers[key] = []
    settings = replace(settings, playbook=checked(values, Playbook))
    if answers and keep_answers:
        _save(settings, answers, ui)
    return settings


def _names_user(values: dict[str, object], settings: Settings) -> bool:
    playbook = checked(values, Playbook)
    hosts = playbook.host or playbook.nodes
    return bool(hosts) and ssh_config.names_user(hosts[0], settings.ssh_config)


def _save(settings: Settings, answers: dict[str, object], ui: UI) -> None:
    from ruamel.yaml import YAML

    yaml, path = YAML(), settings.playbook_path
    content: dict[str, object]
    if path is None or path.parent == shipped_folder("playbooks"):
        path, content = user_folder() / f"{settings.name}.yaml", {"extends": settings.name}
    else:
        content = yaml.load(read_text(path))  # round-trips the user's comments and spelling
    content.update(answers)
    text = io.StringIO()
    yaml.dump(content, text)
    records.replace_file(path, text.getvalue())
    ui.tell("note", f"Your answers are saved in {path}.")
