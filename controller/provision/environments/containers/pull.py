"""Where an image comes from: a registry that the cluster or the laptop reaches, or a file on either."""

import json
import os
import re
from dataclasses import field
from pathlib import Path
from typing import Any

from provision.cluster.cluster import Cluster
from provision.cluster.facts.site import with_setup
from provision.config.project_dir import as_typed
from provision.core.errors import LoginError, ProvisionError, TemporaryError, UsageError
from provision.core.fingerprint import fingerprint, sha256_of
from provision.core.frozen import frozen
from provision.environments.containers.apptainer import Apptainer
from provision.environments.payloads import IMAGE_REGISTRY
from provision.environments.payloads.image_registry import CREDENTIALS, NO_HTTPS, ImageRepository, resolve
from provision.jobs.secret_values import read_secrets, secrets_as_input
from provision.ssh.script import Output, Value, quote, script
from provision.transfer.upload import upload

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


@frozen
class ImageSource:
    id: str
    digest: str | None  # a file on the cluster is not read through for one
    values: dict[str, Value] = field(default_factory=dict)  # for image.sh
    files: dict[str, str] = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict, repr=False)


def look_at(cluster: Cluster, image_id: str | None) -> tuple[str | None, str | None, bool]:
    """A file's path on the cluster, and a stamp that changes with it. And whether the image of that id is there."""
    image, local = str(cluster.settings.playbook.env.container), cluster.settings.local_image
    paths = [] if local or image.startswith("docker://") else [*dict.fromkeys([image, as_typed(image)])]
    output = _find(cluster, paths, image_id)
    if paths and not output.section("path"):
        raise UsageError(
            f"there is no image {image}, here or on {cluster.settings.name}",
            "check its path; one in a registry starts with docker://",
        )
    stamp = f"{local} {local.stat().st_size} {local.stat().st_mtime_ns}" if local else output.section("stamp")
    return output.section("path") or None, stamp or None, bool(output.section("kept"))


def is_there(cluster: Cluster, image_id: str) -> bool:
    return bool(_find(cluster, [], image_id).section("kept"))


def _find(cluster: Cluster, paths: list[str], image_id: str | None) -> Output:
    layout = cluster.layout
    body = script(
        __file__,
        "find_image.sh",
        PATHS=paths,
        KEPT=image_id and layout.image(image_id),
        PROJECT=layout.project(cluster.projects.name) if paths else None,
    )
    return cluster.remote.run(with_setup(cluster.setup, body) if paths and paths[0].startswith("$") else body)


def find_source(
    cluster: Cluster, apptainer: Apptainer, path: str | None, stamp: str | None, pinned: str | None
) -> ImageSource:
    """`pinned` is the digest that it had before, for an image that has to be fetched again."""
    if path:
        return ImageSource(fingerprint([path, stamp]), None, {"FILE": path})
    if local := cluster.settings.local_image:
        digest = f"sha256:{sha256_of(local)}"
        if is_there(cluster, fingerprint(digest)):
            return ImageSource(fingerprint(digest), digest)
        (uploaded,) = upload(cluster.remote, [local], cluster.layout.uploads, cluster.ui)
        return ImageSource(
            fingerprint(digest),
            digest,
            {"UPLOADED": uploaded},
        )
    image = str(cluster.settings.playbook.env.container)
    return _from_registry(cluster, apptainer, f"{image.partition('@')[0]}@{pinned}" if pinned else image)


def _from_registry(cluster: Cluster, apptainer: Apptainer, image: str) -> ImageSource:
    from provision.core.downloads import system_certificates

    known = {**read_secrets([], cluster.settings.env_files), **os.environ, **cluster.secrets}
    secrets = {name: known[name] for name in (*CREDENTIALS, *NO_HTTPS) if name in known}
    repository = ImageRepository(image, known, system_certificates())
    there = (
        {"status": None, "problem": "it is offline"}
        if cluster.settings.playbook.offline
        else _resolve_there(cluster, apptainer, image, secrets)
    )
    if digest := _digest_in(there):
        values: dict[str, Value] = {
            "PULL": f"docker://{repository.name}@{digest}",
            "IS_PLAIN": bool(there["is_plain"]),
            "IS_ANONYMOUS": bool(there["is_anonymous"]),
        }
        return ImageSource(
            fingerprint(digest), digest, values, secrets={} if there["is_anonymous"] else secrets
        )
    if not (digest := _digest_in(here := resolve(repository))):
        raise _refusal(image, there, here)
    if is_there(cluster, fingerprint(digest)):
        return ImageSource(fingerprint(digest), digest)
    try:
        return _through_laptop(cluster, repository, digest)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise TemporaryError(f"could not download {image}: {error}", "run this again") from error


def _digest_in(answer: dict[str, Any]) -> str | None:
    return digest if re.fullmatch(r"sha256:[0-9a-f]{64}", digest := str(answer.get("digest"))) else None


def _resolve_there(
    cluster: Cluster, apptainer: Apptainer, image: str, secrets: dict[str, str]
) -> dict[str, Any]:
    words = " ".join(map(quote, [apptainer.python, "-IS", "-c", IMAGE_REGISTRY, image]))
    body = with_setup(cluster.setup, f'eval "$secrets"; trust_site_certificates; section answer; {words}')
    output = cluster.remote.run(
        f"secrets={'$(cat)' * bool(secrets)}\n{body}", 240, secrets_as_input(secrets) or None
    )
    return dict(json.loads(output.check(f"look up {image}").section("answer")))


def _refusal(image: str, *answers: dict[str, Any]) -> ProvisionError:
    statuses = {each.get("status") for each in answers}
    if 404 in statuses:
        return UsageError(f"its registry has no {image}", "check the image's name and tag")
    if statuses & {401, 403} and any(each.get("withheld") for each in answers):
        cause = f"the registry of {image} wants a password, and does not answer over HTTPS"
        return LoginError(
            cause, "if its network is safe, export APPTAINER_NOHTTPS=1 here to send it in the clear"
        )
    if statuses & {401, 403}:
        hint = "check its name; if it is private, export APPTAINER_DOCKER_USERNAME and APPTAINER_DOCKER_PASSWORD here"
        return LoginError(f"its registry refuses {image}", hint)
    problems = "; ".join(dict.fromkeys(str(each.get("problem"))[:200] for each in answers))
    return TemporaryError(
        f"neither the cluster nor this machine can reach {image}: {problems}",
        "check its name, and the network",
    )


def _through_laptop(cluster: Cluster, repository: ImageRepository, digest: str) -> ImageSource:
    """As the parts of what `docker save` writes."""
    from provision.core import downloads

    manifest, arch = repository.manifest(digest)[1], cluster.site.login.machine.arch
    if "manifests" in manifest:
        wanted = {"os": "linux", "architecture": _ARCHITECTURES.get(arch, arch)}.items()
        if not (
            fitting := [each for each in manifest["manifests"] if wanted <= each.get("platform", {}).items()]
        ):
            raise UsageError(f"{repository.name} has no image for Linux on {arch}", "name another tag")
        manifest = repository.manifest(fitting[0]["digest"])[1]
    parts: list[Path] = []
    for blob in (manifest["config"], *manifest["layers"]):
        if not (checksum := (_digest_in(blob) or "").partition(":")[2]):
            raise ValueError("a layer has no SHA-256")
        if repository.authorization.startswith("Bearer"):
            repository.manifest(digest)
        download = downloads.Download(
            f"{repository.url}/blobs/{blob['digest']}", checksum, checksum, repository.authorization
        )
        parts.append(downloads.fetch(download, cluster.ui))
    listing = [{"Config": parts[0].name, "RepoTags": [], "Layers": [each.name for each in parts[1:]]}]
    uploaded = upload(cluster.remote, [*dict.fromkeys(parts)], cluster.layout.uploads, cluster.ui)
    return ImageSource(
        fingerprint(digest), digest, {"PARTS": uploaded}, {"manifest.json": json.dumps(listing)}
    )
