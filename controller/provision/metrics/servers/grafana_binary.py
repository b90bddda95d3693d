"""Getting a Grafana without root: the one on PATH, or the publisher's archive."""

import os
import re
import shutil
import tarfile
import tempfile
import zlib
from pathlib import Path
from urllib.parse import urlsplit

import requests

from provision.core import downloads
from provision.core.errors import ProvisionError
from provision.core.frozen import frozen
from provision.core.home import cache_folder
from provision.core.platform import system
from provision.core.ui import UI
from provision.core.versions import dotted
from provision.metrics.servers.server_process import version_of

# An archive's name holds a build number that only the publisher can tell.
STABLE_RELEASE = "https://grafana.com/api/grafana/versions/stable"
OLDEST = (11, 1)  # the first whose XY chart takes the options that the dashboards give it
PROGRAM = system.executable("grafana")
PACKAGED_PLUGINS = Path("/var/lib/grafana/plugins-bundled")  # where the deb and the rpm move them
_SHA256 = re.compile(r"[0-9a-f]{64}")


@frozen
class Installation:
    program: Path
    home: Path  # holds its defaults and its web pages

    def bundled_plugins(self) -> Path | None:
        places = (self.home / "data" / "plugins-bundled", PACKAGED_PLUGINS)
        return next((place for place in places if os.access(place / "prometheus", os.R_OK)), None)

    def has_prometheus_source(self) -> bool:
        built_in = self.home / "public/app/plugins/datasource/prometheus/plugin.json"
        return built_in.exists() or self.bundled_plugins() is not None


def obtain(mirror: str | None, ui: UI) -> Installation:
    folder = cache_folder() / "grafana"
    if found := on_path() or installation_of(folder / "bin" / PROGRAM):
        return found
    ui.tell("activity", f"getting Grafana from {'the mirror' if mirror else 'its publisher'}")
    try:
        archive = downloads.fetch(_mirrored(mirror) if mirror else _published(), ui)
        ui.tell("activity", f"unpacking {archive.name}")
        with tempfile.TemporaryDirectory(dir=cache_folder()) as scratch:
            tree = Path(scratch) / "grafana"
            _unpack(archive, tree)
            if not installation_of(tree / "bin" / PROGRAM):
                cause = f"{archive.name} holds no Grafana of {dotted(OLDEST)} or later that runs here"
                raise ProvisionError(cause, "")
            shutil.rmtree(folder, ignore_errors=True)
            tree.replace(folder)
        archive.unlink()
    except (ProvisionError, OSError) as error:
        raise ProvisionError(
            f"no Grafana could be had: {error}",
            f"put one of {dotted(OLDEST)} or later on PATH, or set mirrors.grafana to an archive's URL",
        ) from error
    return Installation(folder / "bin" / PROGRAM, folder)


def on_path() -> Installation | None:
    found = shutil.which("grafana")
    return installation_of(Path(found)) if found else None


def installation_of(program: Path) -> Installation | None:
    program = program.resolve()
    prefix = program.parent.parent
    for home in (prefix, prefix / "share" / "grafana"):  # an archive's; Homebrew's and Debian's
        if (home / "conf" / "defaults.ini").is_file():
            # What Debian puts on PATH is a script that adds the system's own settings.
            program = inner if (inner := home / "bin" / PROGRAM).is_file() else program
            return Installation(program, home) if version_of(program) >= OLDEST else None
    return None


def _published() -> downloads.Download:
    ending = re.compile(rf"[._]{system.go_platform().replace('-', '[-_]')}\.tar\.gz$")
    try:
        packages = _ask(STABLE_RELEASE).json()["packages"]
        urls = {each["url"]: each.get("sha256") for each in packages if ending.search(each["url"])}
    except (ValueError, LookupError, TypeError) as error:
        raise ProvisionError("the publisher's list of archives cannot be read", "") from error
    if not urls:
        raise ProvisionError(f"no archive is published for {system.go_platform()}", "")
    return _download(*next(iter(urls.items())))


def _mirrored(url: str) -> downloads.Download:
    return _download(url, next(iter(_ask(f"{url}.sha256").text.split()), None))


def _download(url: str, checksum: object) -> downloads.Download:
    name = url.rpartition("/")[2]
    if not _SHA256.fullmatch(digest := str(checksum).lower()):
        raise ProvisionError(f"no checksum is published for {name}", "")
    return downloads.Download(url, name, digest)


def _ask(url: str) -> requests.Response:
    """Once, and briefly: the user is waiting, and there is a report to show instead."""
    host = urlsplit(url).hostname or url
    try:
        response = downloads.session(retries=0).get(url, timeout=5)
    except requests.RequestException as error:
        raise ProvisionError(f"{host} does not answer ({type(error).__name__})", "") from error
    if not response.ok:
        raise ProvisionError(f"{host} answered HTTP {response.status_code} for {url.rpartition('/')[2]}", "")
    return response


def _unpack(archive: Path, tree: Path) -> None:
    """Without its top folder. Only plain files are made, so no link can lead a later one outside."""
    try:
        with tarfile.open(archive) as tar:
            for member in tar:
                parts = member.name.removeprefix("./").split("/")
                if not all(map(system.is_file_name, parts)) and not member.isdir():
                    raise ProvisionError(f"{archive.name} holds an unsafe path, {member.name!r}", "")
                if member.isfile() and parts[1:] and (content := tar.extractfile(member)):
                    path = tree.joinpath(*parts[1:])
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with path.open("wb") as file:
                        shutil.copyfileobj(content, file)
                    path.chmod(0o755 if member.mode & 0o100 else 0o644)
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise ProvisionError(f"{archive.name} is not a whole tar archive", "") from error
