"""config.yaml: what holds for this machine, whatever the cluster. docs/playbooks.md describes each key."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator

from provision.config.schema import ONE_OR_MORE, Duration, Line, Section, matching, short
from provision.config.validation import checked, read_checked
from provision.core.home import config_folder

Group = Literal["cluster", "storage", "environment", "gpu", "job", "deep"]
DEFAULT_SCHEDULE: dict[Group, str] = {
    "cluster": "5m",
    "storage": "6h",
    "environment": "1d",
    "gpu": "1m",
    "job": "1m",
    "deep": "off",
}


def _checked_timing(text: str) -> str:
    from provision.config.schedule import trigger_for

    trigger_for(short(text))
    return text


class RemoteWrite(Section):
    url: Annotated[str, matching(r"https?://[^\s/]+/\S+", "a URL with its path, such as .../api/v1/write")]
    username: Line | None = None
    password: Line | None = None
    password_file: Line | None = None
    bearer_token: Line | None = None
    bearer_token_file: Line | None = None
    headers: dict[Annotated[str, matching(r"(?a)[\w-]+", "a header's name")], Line] = {}
    ca_file: Line | None = None
    out_of_order_window: Duration = "0"


class Configuration(Section):
    prometheus: bool = True
    remote_write: Annotated[list[RemoteWrite], ONE_OR_MORE] = []
    health: dict[Group, Annotated[str, AfterValidator(_checked_timing)]] = {}
    idle_after: Duration = "15m"
    stalled_after: Duration = "15m"
    silent_after: Duration = "10m"
    notify: Annotated[list[Line], ONE_OR_MORE] = ["desktop"]


def configuration_file() -> Path:
    return config_folder() / "config.yaml"


def read_configuration() -> Configuration:
    path = configuration_file()
    return checked(read_checked(path, Configuration), Configuration) if path.exists() else Configuration()
