"""Getting a Prometheus without root: the one on PATH, the publisher's archive, or the system's package."""

import io
import re
import shutil
import subprocess
import tarfile
import tempfile
import zipfile
from pathlib import Path

from provision.core import downloads
from provision.core.errors import ProvisionError, last_line
from provision.core.home import cache_folder
from provision.core.platform import system
from provision.core.records import make_private_folder
from provision.core.sources import PROMETHEUS_VERSION
from provision.core.ui import UI
from provision.core.versions import dotted
from provision.metrics.servers.server_process import version_of

OLDEST = (2, 39)  # the first to accept samples out of order
PROGRAM = system.executable("prometheus")


def obtain(release_folder: str, search_path: str | None, ui: UI) -> tuple[Path, str]:
    """The program, and where it came from."""
    folder, problems = cache_folder() / "prometheus", []
    own = folder / "bin" / PROGRAM
    on_path = shutil.which("prometheus", path=search_path)
    if on_path and version_of(Path(on_path)) >= OLDEST:
        return Path(on_path), "PATH"
    if version_of(own) >= OLDEST:
        return own, "an earlier download"
    make_private_folder(cache_folder())
    origins = {"its publisher's archive": _from_archive, "the system's package": _from_apt}
    for origin, fetch in origins.items():
        with tempfile.TemporaryDirectory(dir=cache_folder()) as scratch:
            try:
                ui.tell("activity", f"getting Prometheus from {origin}")
                tree = fetch(release_folder, Path(scratch), ui)
                if version_of(tree / "bin" / PROGRAM) >= OLDEST:
                    shutil.rmtree(folder, ignore_errors=True)
                    tree.replace(folder)
                    return own, origin
                problems.append(f"{origin} does not run, or is older than {dotted(OLDEST)}")
            except ProvisionError as error:
                problems.append(error.cause)
    raise ProvisionError(
        f"no Prometheus could be had: {'; '.join(problems)}",
        f"put one of {dotted(OLDEST)} or later on PATH, or set mirrors.prometheus; metrics are kept meanwhile",
    )


def _from_archive(release_folder: str, scratch: Path, ui: UI) -> Path:
    stem = f"prometheus-{PROMETHEUS_VERSION}.{system.go_platform()}"
    name = f"{stem}.zip" if system.WINDOWS else f"{stem}.tar.gz"
    sums = downloads.fetch_text(f"{release_folder}/sha256sums.txt")
    checksum = re.search(rf"(?m)^([0-9a-f]{{64}}) [ *]{re.escape(name)}\s*$", sums)
    if not checksum:
        raise ProvisionError(f"no checksum is published for {name}", "")
    archive = downloads.fetch(downloads.Download(f"{release_folder}/{name}", name, checksum[1]), ui)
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
