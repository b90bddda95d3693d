"""Source archives on this machine: getting one, and reading how it is built. None of it is run."""

import re
import subprocess
import tarfile
import tempfile
from email.parser import HeaderParser
from pathlib import Path, PurePosixPath
from urllib.parse import parse_qs, urlsplit

from provision.core import records
from provision.core.errors import TemporaryError, UsageError, last_line
from provision.core.fingerprint import fingerprint
from provision.core.frozen import frozen
from provision.core.home import cache_folder
from provision.core.platform.system import without_terminal
from provision.environments.requirements.build_system import MARKS, BuildSystem, has_cuda

GIT_TIMEOUT_S = 1800
MAX_FILE_BYTES = 4 << 20


@frozen
class SourceArchive:
    path: Path
    subfolder: str
    system: BuildSystem
    has_cuda: bool
    needs: list[str]  # as far as it says

    @classmethod
    def read(cls, path: Path, subfolder: str = ".") -> "SourceArchive":
        names, texts = [], {}
        try:
            with tarfile.open(path) as archive:
                for member in archive:
                    names.append(name := member.name.partition("/")[2])
                    place = PurePosixPath(name)
                    is_wanted = (
                        place.parent == PurePosixPath(subfolder) and place.name in (*MARKS, "PKG-INFO")
                    ) or name.endswith(".egg-info/requires.txt")
                    if is_wanted and member.isfile() and (file := archive.extractfile(member)):
                        texts[place.name] = file.read(MAX_FILE_BYTES).decode(errors="replace")
            system = BuildSystem.of(lambda name: texts.get(name, ""))
        except (tarfile.TarError, EOFError, ValueError, TypeError, AttributeError) as error:
            raise UsageError(
                f"{path.name} cannot be read as a package's source: {error}",
                "install it with env.post_install",
            ) from error
        stated = HeaderParser().parsestr(texts.get("PKG-INFO", "")).get_all("Requires-Dist")
        needs = stated or texts.get("requires.txt", "").partition("[")[0].split("\n")
        return cls(
            path,
            subfolder,
            system,
            has_cuda(names),
            [each for each in needs if each and not re.search(r"\bextra\b", each)],
        )


def from_git(requirement_url: str) -> SourceArchive:
    """`git+URL@REVISION#subdirectory=FOLDER`, with its submodules."""
    parts = urlsplit(requirement_url.removeprefix("git+"))
    place, _, revision = parts.path.partition("@")
    url, subfolder = (
        parts._replace(path=place, fragment="").geturl(),
        parse_qs(parts.fragment).get("subdirectory", ["."])[0],
    )
    with tempfile.TemporaryDirectory() as scratch:
        is_commit = re.fullmatch(r"[0-9a-f]{40}", revision)
        if not (is_commit and _kept(url, revision).exists()):
            _git(scratch, "clone", "--quiet", "--", url, ".")
            _git(scratch, "checkout", "--quiet", revision.lstrip("-") or "HEAD", "--")
            _git(scratch, "submodule", "update", "--quiet", "--init", "--recursive")
            revision = _git(scratch, "rev-parse", "HEAD")
        if not (path := _kept(url, revision)).exists():
            records.make_private_folder(path.parent)
            with tarfile.open(part := path.with_name(Path(scratch).name), "w:gz", compresslevel=1) as archive:
                archive.add(
                    scratch, "source", filter=lambda each: None if each.name.endswith("/.git") else each
                )
            part.replace(path)
    return SourceArchive.read(path, subfolder)


def _kept(url: str, commit: str) -> Path:
    return cache_folder() / "downloads" / fingerprint(url) / f"{commit}.tar.gz"


def _git(folder: str, *words: str) -> str:
    try:
        done = subprocess.run(
            ["git", *words],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=GIT_TIMEOUT_S,
            **without_terminal(),
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise TemporaryError(
            f"git {words[0]} did not finish on this machine: {error}", "check that git works here"
        ) from error
    if done.returncode:
        fatal = next(
            (line for line in done.stderr.splitlines() if line.startswith(("fatal", "error"))),
            last_line(done.stderr),
        )
        raise TemporaryError(
            f"git {words[0]} failed on this machine: {fatal}", "check the requirement's address and revision"
        )
    return str(done.stdout).strip()
