"""Files that tend to hold passwords, tokens or keys. They stay on this machine unless tracked or named."""

import re
from contextlib import suppress
from pathlib import Path

_DOTENV = re.compile(
    r"(?i)(?!.*\b(example|sample|template|dist|defaults?)\b)(\.env([._-].*)?|.+\.env|\.envrc)"
)
_FILES = re.compile(
    r"(?i)[._]netrc|\.(pypirc|npmrc|pgpass|s3cfg|boto|git-credentials|vault-token|dockercfg)"
    r"|id_(rsa|dsa|ecdsa|ed25519)(?!.*\.pub$)([._-].*)?|.+\.(p12|pfx|ppk|keytab)"
    r"|(kaggle|credentials|client_secret.*|service[-_]?account.*)\.json|rclone\.conf|secrets\.toml"
)
_FOLDERS = {".aws", ".azure", ".gcloud", ".kube", ".docker", ".gnupg", ".kaggle", ".huggingface", ".ssh"}


def is_dotenv(name: str) -> bool:
    return bool(_DOTENV.fullmatch(name))


def holds_credentials(folder: Path, name: str, is_folder: bool) -> bool:
    if is_folder:
        return name.lower() in _FOLDERS
    if name.lower().endswith((".pem", ".key")):  # certificates and data have these endings too
        with suppress(OSError), (folder / name).open("rb") as file:
            return b"PRIVATE KEY" in file.read(1 << 16)
    return is_dotenv(name) or bool(_FILES.fullmatch(name))
