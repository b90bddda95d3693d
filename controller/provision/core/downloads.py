"""Downloads to the laptop: checked against the publisher's SHA-256, cached, and resumable."""

import ssl
from dataclasses import field
from functools import cache
from pathlib import Path
from typing import Any

import requests
import truststore
from filelock import FileLock
from requests.adapters import HTTPAdapter, Retry

from provision.core.errors import ProvisionError, TemporaryError
from provision.core.fingerprint import sha256_of
from provision.core.frozen import frozen
from provision.core.home import cache_folder
from provision.core.records import make_private_folder
from provision.core.ui import UI

TIMEOUT_S = (5, 120)  # to connect, and between bytes


@frozen
class Download:
    url: str
    name: str
    sha256: str
    authorization: str = field(default="", repr=False)


class SystemTrust(HTTPAdapter):
    """The system's certificates, a campus proxy's among them. The program that imports us keeps its own."""

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, options = super().build_connection_pool_key_attributes(request, verify, cert)
        return host, {**options, "ssl_context": system_certificates()} if host[
            "scheme"
        ] == "https" else options


@cache
def system_certificates() -> ssl.SSLContext:
    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@cache
def session(retries: int = 2) -> requests.Session:
    opened = requests.Session()
    for scheme in ("http://", "https://"):
        opened.mount(scheme, SystemTrust(max_retries=Retry(retries, backoff_factor=0.5)))
    return opened


def answers(url: str) -> bool:
    try:
        return session(retries=0).head(url, timeout=5, allow_redirects=True).ok
    except requests.RequestException:
        return False


def fetch_text(url: str) -> str:
    try:
        response = session().get(url, timeout=TIMEOUT_S)
        response.raise_for_status()
    except requests.RequestException as error:
        raise _unreachable(url, error) from error
    return response.text


def fetch(download: Download, ui: UI) -> Path:
    if not download.sha256:
        raise ProvisionError(
            f"{download.name} has no published checksum", "take it from an index that gives one"
        )
    path = cache_folder() / "downloads" / download.sha256[:16] / Path(download.name).name
    part = path.with_name("part")
    make_private_folder(path.parent)
    with FileLock(path.with_name("lock")):
        if path.exists():
            return path
        try:
            _continue(download, part, ui)
        except requests.RequestException as error:
            raise _unreachable(download.url, error) from error
        if sha256_of(part) != download.sha256:
            part.unlink()
            raise ProvisionError(
                f"{download.name} does not match its publisher's checksum, and was thrown away",
                "run this again; if it repeats, distrust the mirror or the network",
            )
        return part.replace(path)


def _continue(download: Download, part: Path, ui: UI) -> None:
    have = part.stat().st_size if part.exists() else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    headers |= {"Authorization": download.authorization} if download.authorization else {}
    with session().get(download.url, headers=headers, stream=True, timeout=TIMEOUT_S) as response:
        if response.status_code == requests.codes.range_not_satisfiable:
            return  # it is all here already
        response.raise_for_status()
        with part.open("ab" if response.status_code == requests.codes.partial_content else "wb") as file:
            for block in response.iter_content(1 << 20):
                file.write(block)
                ui.tell("activity", f"downloading {download.name}: {file.tell() >> 20} MiB")


def _unreachable(url: str, error: requests.RequestException) -> TemporaryError:
    reason = f"HTTP {error.response.status_code}" if error.response is not None else type(error).__name__
    cause = f"could not download {url.rpartition('/')[2]}: {reason}"
    return TemporaryError(cause, "check this machine's network")
