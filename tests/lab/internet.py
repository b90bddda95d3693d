"""The package registries, and nothing else, for the hosts that have "the internet". TLS stays end to end."""

import os
import shlex
from functools import cache
from urllib.parse import urlsplit

from pypi_simple import PyPISimple

from provision.core.sources import Sources
from tests.lab import machines
from tests.lab.topology import HOSTS, MIRROR_PORT, STATE

_TRUST_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


@cache
def registries():
    """By loopback address. The clients are asked for their hosts."""
    wheel = PyPISimple().get_project_page("pip", timeout=60).packages[-1].url
    names = {urlsplit(url).hostname for url in (Sources().pypi_url, Sources().conda_forge_url, wheel)}
    return {f"127.0.1.{number}": name for number, name in enumerate(sorted(names), start=1)}


def start():
    sockets = STATE / "shared" / "sockets"
    relays = [
        shlex.join(["socat", "-b131072", f"UNIX-LISTEN:{sockets / name},fork,backlog=128", f"TCP:{name}:443"])
        for name in registries().values()
    ]
    machines.start_init("outside", ["unshare", "--pid", "--fork", "sh", "-c", " & ".join([*relays, "wait"])])
    trusted = {
        name: os.environ[name] for name in _TRUST_VARIABLES if os.environ.get(name, "").startswith("/etc/")
    }
    for host in HOSTS.values():
        machines.file_on(host.name, "/etc/environment").write_text(
            "".join(f"{k}={v}\n" for k, v in trusted.items())
        )
        if host.internet:
            connect(host.name)
    mirror = f"python3 -u -m http.server {MIRROR_PORT} --directory /srv/lab/mirror"
    machines.start_on("bastion", mirror, "mirror")


def connect(name):
    if not (started := HOSTS[name].folder / "relaying").exists():
        started.touch()
        for address, registry in registries().items():
            listen = f"TCP-LISTEN:443,bind={address},fork,reuseaddr,backlog=128"
            machines.start_on(name, f"socat -b131072 {listen} UNIX:/srv/lab/sockets/{registry}", "relay")
    lines = [f"{address} {registry}" for address, registry in registries().items()]
    machines.file_on(name, "/etc/hosts").write_text(machines.hosts_file(lines))


def disconnect(name):
    machines.file_on(name, "/etc/hosts").write_text(machines.hosts_file())
