import hashlib
import json


def fingerprint(value: object) -> str:
    """A short name for plain data, the same wherever the data is the same."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]
