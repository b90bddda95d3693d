"""Files that tend to hold passwords, tokens or keys. They stay on this machine unless tracked or named."""

import re
from contextlib import suppress
from pathlib import Path

from provision.config.project_dir import ProjectDir
from provision.core import records
from provision.projects.checkout import MARKER

_DOTENV = re.compile(
    r"(?i)(?!.*\b(example|sample|template|dist|defaults?)\b)#?(\.env([._-].*)?|.+\.env|\.envrc)[~#]?"
)
_FILES = re.compile(
    r"(?i)[._]netrc|\.(pypirc|npmrc|pgpass|s3cfg|boto|git-credentials|vault-token|dockercfg)"
    r"|id_(rsa|dsa|ecdsa|ed25519)(?!.*\.pub$)([._-].*)?|.+\.(p12|pfx|ppk|keytab)"
    r"|(kaggle|credentials|client_secret.*|service[-_]?account.*)\.json|rclone\.conf|secrets?\.(toml|ya?ml|json|txt)"
    r"|\.?(hf|huggingface|wandb|openai|anthropic|github|api|access|secret)[-_]?(api[-_]?)?(token|key)s?(\.txt)?"
)
_FOLDERS = {".aws", ".azure", ".gcloud", ".kube", ".docker", ".gnupg", ".kaggle", ".huggingface", ".ssh"}


def is_dotenv(name: str) -> bool:
    return bool(_DOTENV.fullmatch(name))


def holds_credentials(folder: Path, name: str, is_folder: bool) -> bool:
    if is_folder:
        return name.lower() in _FOLDERS
    if is_dotenv(name) or _FILES.fullmatch(name):
        return True
    if not name.lower().endswith((".json", ".pem", ".key")):
        return False
    path = folder / name
    with suppress(OSError):  # certificates and data have these endings too
        may_be_service_account = name.endswith(".json") and 1500 < path.stat().st_size < 5000
        if may_be_service_account or name.lower().endswith((".pem", ".key")):
            with path.open("rb") as file:
                return b"PRIVATE KEY" in file.read(1 << 16)
    return False


def with_earlier_env_files(project: ProjectDir, env_files: list[Path]) -> list[Path]:
    """A file of the project's that has once been given to --env-file stays a secret."""
    record = (project.folder / MARKER).with_name("env-files.json")
    known = {*records.load(record).get("names", [])}
    own = (path for path in env_files if path.is_relative_to(project.folder))
    names = {path.relative_to(project.folder).as_posix() for path in own}
    if names - known and record.parent.is_dir():
        with suppress(OSError):
            records.save(record, {"names": sorted(known | names)})
    return [*env_files, *(project.folder / name for name in sorted(known - names))]
