"""What a cluster fetches by itself, with curl or wget."""

import base64
import os
import platform
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from secrets import token_hex

import psutil
import pytest
from uv import find_uv_bin

from provision.environments.install import install_job
from provision.environments.payloads import NEWEST_UV
from provision.ssh.script import LIBRARY, quote, script


@pytest.fixture
def index():
    """Wants a password, and notes what `ps` shows while it is asked."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.shown += [
                " ".join(each.info["cmdline"] or []) for each in psutil.process_iter(["cmdline"])
            ]
            expected = base64.b64encode(f"me:{server.password}".encode()).decode()
            is_admitted = self.headers["Authorization"] == f"Basic {expected}"
            server.admitted += [self.path] * is_admitted
            self.send_response(200 if is_admitted else 401)
            self.send_header("WWW-Authenticate", 'Basic realm="index"')
            self.end_headers()
            self.wfile.write(self.path.encode())

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.shown, server.admitted, server.password = [], [], token_hex()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(params=["curl", "wget"])
def download(request, tmp_path):
    for program in (request.param, "sed", "timeout"):
        (tmp_path / program).symlink_to(shutil.which(program) or pytest.skip(f"needs {program}"))

    def run(url):
        body = f"{LIBRARY}\ndownload {quote(url)} - 20"
        return subprocess.run(["/bin/sh"], input=body, env={"PATH": tmp_path}, capture_output=True, text=True)

    return run


def installers(tmp_path, *scripts, **values):
    body = script(install_job.__file__, "installers.sh", *scripts, CACHE=str(tmp_path), PYPI=None, **values)
    return f"{LIBRARY}\n{body}"


def test_other_users_cannot_see_the_password_of_an_index(index, download):
    done = download(f"http://me:{index.password}@127.0.0.1:{index.server_port}/simple/?a=1&b=$x")
    assert (done.returncode, done.stdout) == (0, "/simple/?a=1&b=$x")
    assert any(line.startswith(("curl ", "wget ")) for line in index.shown)
    assert not any(index.password in line for line in index.shown)


def test_nor_that_of_torchs_index(index, tmp_path):
    (tmp_path / "torch.txt").write_text("torch==2.7.1")
    url = f"http://me:{index.password}@127.0.0.1:{index.server_port}/cpu"
    install = (
        f'install() {{ {find_uv_bin()} pip install --dry-run --python {sys.executable} --target out "$@"; }}'
    )
    body = installers(tmp_path, "torch_wheels.sh", CHANNEL="", TORCH_INDEX=url, USE_PYPI=None)
    subprocess.run(["bash"], input=f"{body}\n{install}\ninstall_torch", cwd=tmp_path, text=True)
    assert "/cpu/torch/" in index.admitted and not any(index.password in line for line in index.shown)


def test_a_url_stays_one_url(index, download):
    done = download(f'http://me:{index.password}@127.0.0.1:{index.server_port}/a"b\\')
    assert done.stdout.replace("%22", '"').replace("%5C", "\\") == '/a"b\\'


def test_what_cannot_be_had_is_a_failure(index, download):
    assert download(f"http://127.0.0.1:{index.server_port}/").returncode
    assert download("file:///no/such/file").returncode


def newest_uv(tmp_path, *links):
    (tmp_path / "page").write_text("<br>\n".join(f"<a {link}>file</a>" for link in links))
    environment = os.environ | {"UV_PAGE": "https://index.example/simple/uv/"}
    command = [sys.executable, "-c", NEWEST_UV, tmp_path / "page"]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def wheel(version, machine=None):
    machine = machine or platform.machine()
    return f"uv-{version}-py3-none-manylinux_2_17_{machine}.manylinux2014_{machine}.whl"


def test_the_newest_uv_is_a_release_for_this_machine_with_a_checksum(tmp_path):
    done = newest_uv(
        tmp_path,
        f'href="../../files/{wheel("0.10.1")}#sha256=aa" data-requires-python=">=3.8"',
        f'href="{wheel("0.9.30")}#sha256=bb"',
        f'href="{wheel("0.11.0")}#sha256=cc" data-requires-python=">=3.8" data-yanked=""',
        f'href="{wheel("0.12.0rc1")}#sha256=dd"',
        f'href="{wheel("0.13.0", "s390x")}#sha256=ee"',
        f'href="{wheel("0.14.0")}"',
    )
    assert done.stdout == f"aa https://index.example/files/{wheel('0.10.1')}\n"
    assert "no uv for this machine" in newest_uv(tmp_path, f'href="{wheel("0.14.0")}"').stderr
