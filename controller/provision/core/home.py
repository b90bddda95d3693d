"""Where the laptop keeps things. PROVISION_HOME moves all of it; nothing is created until written."""

import os
from contextlib import suppress
from pathlib import Path

import platformdirs

APP = "provision"


def override() -> Path | None:
    home = os.environ.get("PROVISION_HOME")
    return Path(home).expanduser().absolute() if home else None


def config_folder() -> Path:
    if home := override():  # the user's own folder, which may hold other things too
        for name in ("config.yaml", "known_hosts", "playbooks"):
            _closed(home / name)
    return home or _closed(platformdirs.user_config_path(APP, appauthor=False))


def state_folder() -> Path:
    home = override()
    return _closed(home / "state" if home else platformdirs.user_data_path(APP, appauthor=False))


def cache_folder() -> Path:
    home = override()
    return _closed(home / "cache" if home else platformdirs.user_cache_path(APP, appauthor=False))


def _closed(path: Path) -> Path:
    """To other users, whoever made it, and under whatever umask. Windows has the profile's access lists for that."""
    with suppress(OSError):
        # What the user links to, such as a lab's playbooks, is theirs to share.
        if os.name == "posix" and not path.is_symlink() and (mode := path.stat().st_mode) & 0o077:
            path.chmod(mode & 0o700)
    return path


def shipped_folder(name: str) -> Path:
    package = Path(__file__).parents[1]
    return package / name if (package / name).is_dir() else package.parents[1] / name
