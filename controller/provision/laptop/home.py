"""Where the laptop keeps things. PROVISION_HOME moves all of it; nothing is created until written."""

import os
from pathlib import Path

import platformdirs

APP = "provision"


def override() -> Path | None:
    home = os.environ.get("PROVISION_HOME")
    return Path(home).expanduser().absolute() if home else None


def config_folder() -> Path:
    return override() or platformdirs.user_config_path(APP, appauthor=False)


def state_folder() -> Path:
    home = override()
    return home / "state" if home else platformdirs.user_data_path(APP, appauthor=False)


def cache_folder() -> Path:
    home = override()
    return home / "cache" if home else platformdirs.user_cache_path(APP, appauthor=False)
