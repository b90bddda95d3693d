"""image_registry.py IMAGE: asks an OCI registry for the digest that a tag stands for. Prints one line of JSON.

Apptainer does not say that. The laptop imports this too, to download what a cluster cannot.
"""

from __future__ import annotations

import base64
import hashlib
import ipaddress
import json
import os
import re
import ssl
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, Mapping
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

TIMEOUT_S, MAX_BYTES = 20, 4 << 20
CREDENTIALS = [
    f"{tool}_DOCKER_{part}" for tool in ("APPTAINER", "SINGULARITY") for part in ("USERNAME", "PASSWORD")
]
NO_HTTPS = ["APPTAINER_NOHTTPS", "SINGULARITY_NOHTTPS"]
_TRUE = ("1", "t", "T", "true", "True", "TRUE")  # as Apptainer reads a switch
_KINDS = "oci.image.index.v1 oci.image.manifest.v1 docker.distribution.manifest.list.v2 docker.distribution.manifest.v2"
_HUB = "docker.io"


class ImageRepository:
    def __init__(
        self, image: str, variables: Mapping[str, str], context: ssl.SSLContext | None = None
    ) -> None:
        rest, _, digest = image[len("docker://") :].partition("@")
        self.name = re.sub(r":[\w.-]+$", "", rest)
        self.reference = digest or rest[len(self.name) + 1 :] or "latest"
        host, _, path = self.name.partition("/")
        if not (path and re.search(r"[.:]|^localhost$", host)):
            host, path = _HUB, self.name
        self._login, self._context = _login(host, variables), context
        if host == _HUB:
            host, path = f"registry-1.{_HUB}", path if "/" in path else f"library/{path}"
        self._is_plain_safe = _is_this_machine(host) or any(variables.get(name) in _TRUE for name in NO_HTTPS)
        self._may_be_plain = self._is_plain_safe or _is_private(host)
        self.withholds_login = self.is_anonymous = False
        self.url, self.authorization = f"https://{host}/v2/{path}", ""

    def manifest(self, reference: str) -> tuple[str, dict[str, Any]]:
        """With its digest. It also renews `authorization`, which lasts only minutes."""
        try:
            body = self._authorized(f"/manifests/{reference}")
        except OSError as error:
            if isinstance(error, HTTPError) or not self._may_be_plain or self.url.startswith("http:"):
                raise
            self.url = self.url.replace("https:", "http:", 1)
            if not self._is_plain_safe:  # anyone on the way can make HTTPS fail
                self._login, self.withholds_login, self.is_anonymous = "", bool(self._login), True
            body = self._authorized(f"/manifests/{reference}")
        digest = f"sha256:{hashlib.sha256(body).hexdigest()}"
        if reference.startswith("sha256:") and reference != digest:
            raise ValueError("its manifest does not match the digest")
        return digest, json.loads(body)

    def _authorized(self, path: str) -> bytes:
        try:
            return self._get(self.url + path, "")
        except HTTPError as error:
            challenge = error.headers.get("WWW-Authenticate", "")
            if error.code != 401 or not (self._login or challenge.lower().startswith("bearer")):
                raise
        asked, self.authorization = dict(re.findall(r'(\w+)="([^"]*)"', challenge)), self._login
        if challenge.lower().startswith("bearer"):
            if not asked["realm"].startswith(("https:", self.url.partition("/")[0])):
                raise ValueError("it asks for a login over plain HTTP")
            query = urlencode({name: asked[name] for name in ("service", "scope") if name in asked})
            token = json.loads(self._get(f"{asked['realm']}?{query}", self._login))
            self.authorization = f"Bearer {token.get('token') or token['access_token']}"
        return self._get(self.url + path, self.authorization)

    def _get(self, url: str, authorization: str) -> bytes:
        request = Request(
            url, headers={"Accept": ", ".join(f"application/vnd.{each}+json" for each in _KINDS.split())}
        )
        if authorization:
            request.add_unredirected_header("Authorization", authorization)
        with urlopen(request, timeout=TIMEOUT_S, context=self._context) as response:
            return bytes(response.read(MAX_BYTES))


def _login(host: str, variables: Mapping[str, str]) -> str:
    """From Apptainer's variables, or from what `apptainer registry login` or `docker login` has saved."""
    for user, password in (CREDENTIALS[:2], CREDENTIALS[2:]):
        if password in variables:
            return (
                "Basic "
                + base64.b64encode(f"{variables.get(user, '')}:{variables[password]}".encode()).decode()
            )
    for name in (".apptainer/docker-config.json", ".singularity/docker-config.json", ".docker/config.json"):
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            for place, entry in json.loads((Path.home() / name).read_bytes())["auths"].items():
                if re.sub(r"^https?://(index\.(?=docker\.io))?|/.*", "", place) == host:
                    return f"Basic {entry['auth']}"
    return ""


def _is_private(host: str) -> bool:
    """Where Docker's and Apptainer's own clients allow plain HTTP."""
    with suppress(ValueError):
        return ipaddress.ip_address(host.partition(":")[0]).is_private
    return False


def _is_this_machine(host: str) -> bool:
    return bool(re.fullmatch(r"(localhost|127(\.\d+){3})(:\d+)?", host))


def resolve(repository: ImageRepository) -> dict[str, Any]:
    try:
        return {
            "digest": repository.manifest(repository.reference)[0],
            "is_plain": repository.url.startswith("http:"),
            "is_anonymous": repository.is_anonymous,
        }
    except HTTPError as error:
        return {"status": error.code, "problem": f"HTTP {error.code}", "withheld": repository.withholds_login}
    except Exception as error:
        return {"status": None, "problem": str(getattr(error, "reason", error))}


if __name__ == "__main__":
    print(json.dumps(resolve(ImageRepository(sys.argv[1], os.environ))))
