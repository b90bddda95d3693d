"""The user's working directory: which project it is in, and what a path typed there means."""

from pathlib import Path

from provision.config.playbook_folders import SUFFIXES
from provision.core.frozen import frozen


@frozen
class ProjectDir:
    folder: Path
    subfolder: str  # the working directory within it, and so where a job starts
    is_whole: bool = True


def find_project(workdir: Path) -> Path | None:
    """provision.yaml here or above, no further up than the repository's or the home's top."""
    for folder in (workdir, *workdir.parents):
        for suffix in SUFFIXES:
            if (path := folder / f"provision{suffix}").is_file():
                return path
        if (folder / ".git").exists() or folder == Path.home():
            break
    return None


def find_project_dir(here: Path) -> ProjectDir:
    """The folder of provision.yaml, else the repository's, else this one."""
    project_file = find_project(here)
    tops = (
        [project_file.parent] if project_file else [p for p in (here, *here.parents) if (p / ".git").exists()]
    )
    folder = next((top for top in [*tops[:1], here] if not _is_too_wide(top)), None)
    if folder is None:
        return ProjectDir(here, ".", is_whole=False)
    return ProjectDir(folder, here.relative_to(folder).as_posix())


def as_typed(path: str) -> str:
    """The laptop's shell has put its own home in place of the ~ that the user meant for the cluster's."""
    is_in_home = Path(path).is_relative_to(Path.home()) and Path.home().name
    return f"~/{Path(path).relative_to(Path.home()).as_posix()}" if is_in_home else path


def _is_too_wide(folder: Path) -> bool:
    """The home, / or /home."""
    own = Path.home().resolve()
    return folder == own or (own.is_relative_to(folder) and len(folder.parts) <= 2)
