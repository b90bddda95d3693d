import hashlib
import json
from pathlib import Path

SETTLED_NS = 2 * 10**9  # until then, another change to a file or folder could leave the same times


def fingerprint(value: object) -> str:
    """A short name for plain data, the same wherever the data is the same."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
