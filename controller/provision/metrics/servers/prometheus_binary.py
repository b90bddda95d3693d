"""Getting a Prometheus without root: the one on PATH, the publisher's archive, or the system's package."""

import io
import re
import shutil
import subprocess
import tarfile
import tempfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path

from provision.core import downloads, records
from provision.core.errors import ProvisionError, last_line
from provision.core.home import cache_folder
from provision.core.platform import system
from provision.core.sources import PROMETHEUS_VERSION
from provision.core.ui import UI
from provision.core.versions import Numbers, dotted, numbers
from provision.metrics.servers import prometheus
from provision.metrics.servers.server_process import version_of

OLDEST = (2, 39)  # the first to accept samples out of order
UPGRADE_EVERY_S = 86400  # where the publisher is out of reach, each try takes seconds
PROGRAM = system.executable("prometheus")


def obtain(release_folder: str, search_path: str | None, ui: UI) -> tuple[Path, str]:
    """The program, and where it came from. An outdated download is replaced, and stopped if it is running."""
    on_path = shutil.which("prometheus", path=search_path)
    if on_path and version_of(Path(on_path)) >= OLDEST:
        return Path(on_path), "PATH"
    return _own_program(), _download(release_folder, ui)


def is_outdated_download(program: Path) -> bool:
    return program == _own_program().absolute() and version_of(program) < numbers(PROMETHEUS_VERSION)[:2]


def _own_program() -> Path:
    return cache_folder() / "prometheus" / "bin" / PROGRAM


def _download(release_folder: str, ui: UI) -> str:
    """Never an older one than there is, which might not read what that has stored."""
    had, problems = version_of(_own_program()), []
    tried_file, attempt = cache_folder() / "prometheus.json", [release_folder, PROMETHEUS_VERSION]
    origins = {"its publisher's archive": _from_archive}
    if had >= OLDEST:
        tried = records.load(tried_file)
        has_tried = tried.get("attempt") == attempt and abs(time.time() - tried["at"]) < UPGRADE_EVERY_S
        if has_tried or had >= numbers(PROMETHEUS_VERSION)[:2]:
            return "an earlier download"
    else:
        origins["the system's package"] = _from_apt
    records.make_private_folder(cache_folder())
    try:
        for origin, fetch in origins.items():
            try:
                ui.tell("activity", f"getting Prometheus from {origin}")
                if _install(fetch, release_folder, ui, had):
                    return origin
                problems.append(f"{origin} does not run, or is older than {dotted(OLDEST)}")
            except ProvisionError as error:
                problems.append(error.cause)
    finally:
        records.save(tried_file, {"attempt": attempt, "at": time.time()})
    if had >= OLDEST:
        return "an earlier download"
    raise ProvisionError(
        f"no Prometheus could be had: {'; '.join(problems)}",
        f"put one of {dotted(OLDEST)} or later on PATH, or set mirrors.prometheus; metrics are kept meanwhile",
    )


def _install(fetch: Callable[[str, Path, UI], Path], release_folder: str, ui: UI, had: Numbers) -> bool:
    with tempfile.TemporaryDirectory(dir=cache_folder()) as scratch:
        tree = fetch(release_folder, Path(scratch), ui)
        version = version_of(tree / "bin" / PROGRAM)
        if version < OLDEST or version <= had:
            return False
        if prometheus.SERVER.record().get("program") == str(_own_program().absolute()):
            prometheus.stop()
        shutil.rmtree(folder := _own_program().parents[1], ignore_errors=True)
        tree.replace(folder)
        return True


def _from_archive(release_folder: str, scratch: Path, ui: UI) -> Path:
    """The newest that the folder lists, since a mirror may hold another release than ours."""
    ending = f".{system.go_platform()}.{'zip' if system.WINDOWS else 'tar.gz'}"
    sums = downloads.fetch_text(f"{release_folder}/sha256sums.txt")
    line = (
        rf"(?m)^([0-9a-f]{{64}}) [ *]prometheus-([0-9]{{1,4}}(?:\.[0-9]{{1,4}}){{2}}){re.escape(ending)}\s*$"
    )
    if not (listed := re.findall(line, sums)):
        raise ProvisionError(f"no checksum is published for prometheus-{PROMETHEUS_VERSION}{ending}", "")
    checksum, version = max(listed, key=lambda each: numbers(each[1]))
    stem, name = f"prometheus-{version}.{system.go_platform()}", f"prometheus-{version}{ending}"
    if numbers(version)[:2] <= version_of(_own_program()):
        raise ProvisionError(f"{name} is no newer than the earlier download", "")
    archive = downloads.fetch(downloads.Download(f"{release_folder}/{name}", name, checksum), ui)
    member, program = f"{stem}/{PROGRAM}", scratch / "usr" / "bin" / PROGRAM
    program.parent.mkdir(parents=True)
    try:  # only the one member is read, so no path in the archive is ever written to
        if system.WINDOWS:
            with zipfile.ZipFile(archive) as zipped:
                program.write_bytes(zipped.read(member))
        else:
            with tarfile.open(archive) as tar, program.open("wb") as file:
                shutil.copyfileobj(tar.extractfile(member) or io.BytesIO(), file)
    except (KeyError, tarfile.TarError, zipfile.BadZipFile) as error:
        raise ProvisionError(f"{name} does not hold {member}", "") from error
    archive.unlink()
    program.chmod(0o755)
    return scratch / "usr"


def _from_apt(release_folder: str, scratch: Path, ui: UI) -> Path:
    """apt checks the package against the distribution's signed index."""
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        raise ProvisionError("this system has no apt", "")

    def run(*command: str) -> "subprocess.CompletedProcess[str]":
        try:
            return system.capture(command, timeout_s=600, cwd=scratch)
        except subprocess.TimeoutExpired as error:
            raise ProvisionError(f"{command[0]} took over ten minutes", "") from error

    own_lists: list[str] = []
    done = run("apt-get", "download", "prometheus")
    if done.returncode:  # the system's lists are missing or stale, and only root can update those
        (scratch / "lists" / "partial").mkdir(parents=True)
        own_lists = ["-o", f"Dir::State::Lists={scratch / 'lists'}", "-o", f"Dir::Cache={scratch}"]
        run("apt-get", *own_lists, "update")
        done = run("apt-get", *own_lists, "download", "prometheus")
    if not any(scratch.glob("prometheus_*.deb")):
        raise ProvisionError(f"apt has no Prometheus: {last_line(done.stderr)}", "")
    # Debian moves the scripts of Prometheus's web page into packages of their own, which need others in turn.
    asked: set[str] = set()
    while True:
        packages = scratch.glob("*.deb")
        depends = " ".join(run("dpkg-deb", "--field", str(each), "Depends").stdout for each in packages)
        if not (missing := {*re.findall(r"(?:libjs|fonts)-[\w.-]+", depends)} - asked):
            break
        run("apt-get", *own_lists, "download", *sorted(missing))
        asked |= missing
    for each in scratch.glob("*.deb"):
        run("dpkg-deb", "--extract", str(each), ".")
    return scratch / "usr"
