"""config.yaml: what holds for this machine, whatever the cluster. docs/keys.md is made from the docstrings."""

from pathlib import Path
from typing import Annotated, Literal

from provision.config.schema import ONE_OR_MORE, Duration, Line, matching, short
from provision.config.section import After, Section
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
    """Another server to [send metrics](monitoring.md#prometheus) to."""
    username: Line | None = None
    """The user, for basic authentication."""
    password: Line | None = None
    """That user's password."""
    password_file: Line | None = None
    """A file that holds the password."""
    bearer_token: Line | None = None
    """A token."""
    bearer_token_file: Line | None = None
    """A file that holds the token. It is read again for each request."""
    headers: dict[Annotated[str, matching(r"(?a)[\w-]+", "a header's name")], Line] = {}
    """More headers, such as Mimir's `X-Scope-OrgID`."""
    ca_file: Line | None = None
    """The certificates to trust."""
    out_of_order_window: Duration = "0"
    """How late that server takes a sample. With none, the oldest go first."""


class Configuration(Section):
    prometheus: bool = True
    """`false` keeps provisioning and `submit` from starting one."""
    remote_write: Annotated[list[RemoteWrite], ONE_OR_MORE] = []
    health: dict[Group, Annotated[str, After(_checked_timing)]] = {}
    """[When each group of checks runs](health.md#schedule-and-notifications)."""
    idle_after: Duration = "15m"
    """How long a job's GPUs may idle before [a check](health.md#the-checks) warns."""
    stalled_after: Duration = "15m"
    """How long a job may make no step before a check says that it has stalled."""
    silent_after: Duration = "10m"
    """How long a job's agent may be silent before a check warns."""
    notify: Annotated[list[Line], ONE_OR_MORE] = ["desktop"]
    """Whom to tell when a job ends or a check changes."""


def configuration_file() -> Path:
    return config_folder() / "config.yaml"


def read_configuration() -> Configuration:
    path = configuration_file()
    return checked(read_checked(path, Configuration), Configuration) if path.exists() else Configuration()
