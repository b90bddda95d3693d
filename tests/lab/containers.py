"""Real images in Debian's registry, and a site's own Apptainer."""

import asyncio
import gzip
import hashlib
import json
import re
import shutil
import socket
import subprocess
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

import bcrypt
import rattler
import requests
from filelock import FileLock

from provision.environments.containers.apptainer import SPECS
from provision.environments.install import conda_packages
from tests.lab.machines import on, run, start_on, wait_until
from tests.lab.mirror import MACHINE
from tests.lab.tokens import token_service
from tests.lab.topology import CACHE, HOSTS, STATE

USER, PASSWORD = "reader", "pass word'$1"
IN_LAB = f"{HOSTS['bastion'].bridge}:5000"  # the laptop has no route to it
_STORE = STATE / "shared/registry"
_PYTHON = "/opt/python"


def _conda(specs, prefix, seen_as):
    records = conda_packages.solve(specs, MACHINE, "conda-forge", cache=CACHE / "containers")
    cache = CACHE / "containers/packages"
    asyncio.run(
        rattler.install(
            records, prefix, cache_dir=cache, show_progress=False, alternative_target_prefix=seen_as
        )
    )


def _layer(name, fill):
    path = CACHE / f"layer-{name}.tar.gz"
    with FileLock(CACHE / "containers.lock"), tempfile.TemporaryDirectory(dir=CACHE) as folder:
        if not path.exists():
            fill(root := Path(folder, "root"))
            with tarfile.open(Path(folder, "layer"), "w:gz", compresslevel=1) as archive:
                for each in sorted(root.iterdir()):
                    archive.add(each, each.name)
            Path(folder, "layer").replace(path)
    return path.read_bytes()


def _system(root):
    """BusyBox, bash, and the C library."""
    for folder in ("bin", "etc", "tmp", "usr/bin"):
        (root / folder).mkdir(parents=True)
    libraries = re.findall(r"/\S+", run("ldd", "/bin/bash").stdout)
    beside = [
        each
        for name in ("gcc_s", "m", "dl", "pthread", "rt", "util", "resolv")
        for each in Path(libraries[1]).parent.glob(f"lib{name}.so.*")
    ]
    for path in map(Path, ("/bin/busybox", "/bin/bash", *libraries, *beside)):
        (root / path.parent.relative_to("/")).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / path.relative_to("/"))
    for name in {*run("busybox", "--list").stdout.split()} - {"busybox"}:
        (root / "bin" / name).symlink_to("busybox")
    (root / "usr/bin/env").symlink_to("/bin/busybox")
    (root / "etc/in-the-image").write_text("inside\n")


def _python(root):
    _conda(["python=3.12", "libstdcxx"], root / _PYTHON[1:], _PYTHON)
    for folder in ("include", "share", "conda-meta"):
        shutil.rmtree(root / _PYTHON[1:] / folder)


def _config(address, store, **auth):
    storage = {"filesystem": {"rootdirectory": str(store)}}
    return json.dumps({"version": 0.1, "storage": storage, "http": {"addr": address}, "auth": auth})


def _answers(address):
    try:
        return requests.get(f"http://{address}/v2/", timeout=5) is not None
    except requests.ConnectionError:
        return False


@contextmanager
def on_laptop():
    """Yields its address, on a loopback that no host of the lab shares. It takes tokens, as public registries do."""
    _STORE.mkdir(exist_ok=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    with token_service(_STORE, USER, PASSWORD) as token:
        (config := _STORE / "laptop.yml").write_text(_config(address, _STORE, token=token))
        with subprocess.Popen(
            ["docker-registry", "serve", config], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as server:
            try:
                wait_until(lambda: _answers(address), "the registry")
                yield address
            finally:
                server.kill()


def serve_in_lab():
    """The same images at IN_LAB, for a password."""
    if not (config := _STORE / "lab.yml").exists():
        (_STORE / "users").write_bytes(
            USER.encode() + b":" + bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(4))
        )
        config.write_text(
            _config(IN_LAB, "/srv/lab/registry", htpasswd={"realm": "lab", "path": "/srv/lab/registry/users"})
        )
        start_on("bastion", "docker-registry serve /srv/lab/registry/lab.yml", "registry")
        wait_until(
            lambda: not on("login", f"curl -s http://{IN_LAB}/v2/", check=False).returncode, "the registry"
        )


def push(address, name, with_python, **variables):
    """As NAME:1, under an index of platforms. Returns the index's digest."""
    session, url = requests.Session(), f"http://{address}/v2/{name}"
    realm = re.search(r'realm="(.*?)"', session.get(f"http://{address}/v2/").headers["WWW-Authenticate"])[1]
    token = session.get(
        realm, params={"scope": f"repository:{name}:pull,push"}, auth=(USER, PASSWORD)
    ).json()["token"]
    session.headers["Authorization"] = f"Bearer {token}"

    def describe(kind, data):
        digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
        return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": digest, "size": len(data)}

    def blob(kind, data):
        place, about = session.post(f"{url}/blobs/uploads/").headers["Location"], describe(kind, data)
        session.put(place, data, params={"digest": about["digest"]}).raise_for_status()
        return about

    def manifest(kind, tag, **keys):
        data = json.dumps(
            {"schemaVersion": 2, "mediaType": f"application/vnd.oci.image.{kind}", **keys}
        ).encode()
        about = describe(kind, data)
        session.put(
            f"{url}/manifests/{tag or about['digest']}", data, headers={"Content-Type": about["mediaType"]}
        ).raise_for_status()
        return about

    layers = [_layer("system", _system), *([_layer("python", _python)] if with_python else [])]
    platform = {"os": "linux", "architecture": "amd64"}
    config = platform | {
        "config": {
            "Env": [f"{key}={value}" for key, value in {"PATH": f"{_PYTHON}/bin:/bin", **variables}.items()]
        },
        "rootfs": {
            "type": "layers",
            "diff_ids": [describe("", gzip.decompress(each))["digest"] for each in layers],
        },
    }
    image = manifest(
        "manifest.v1+json",
        None,
        config=blob("config.v1+json", json.dumps(config).encode()),
        layers=[blob("layer.v1.tar+gzip", each) for each in layers],
    )
    return manifest("index.v1+json", "1", manifests=[image | {"platform": platform}])["digest"]


@contextmanager
def site_apptainer():
    """Behind a module, as most sites have it."""
    prefix, module = STATE / "shared/software/apptainer", STATE / "shared/modules/apptainer.lua"
    with FileLock(CACHE / "containers.lock"):
        if not prefix.exists():
            _conda(SPECS, prefix, "/srv/lab/software/apptainer")
    module.write_text('prepend_path("PATH", "/srv/lab/software/apptainer/bin")\n')
    try:
        yield
    finally:
        module.unlink()


@contextmanager
def fuse_on(*hosts):
    for host in hosts:
        on(host, "mknod -m 666 /dev/fuse c 10 229")
    try:
        yield
    finally:
        for host in hosts:
            on(host, "rm /dev/fuse")
