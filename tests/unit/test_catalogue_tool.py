import csv
import io
import re
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from click.testing import CliRunner

from provision.environments.builds.catalogue import catalogue
from provision.environments.builds.rules import min_driver
from tools import refresh_catalogue


def wheel(name, version, files, requires=""):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(f"{name}-{version}.dist-info/METADATA", f"Name: {name}\n{requires}")
        for path, text in files.items():
            archive.writestr(f"{name}/{path}", text)
    return content.getvalue()


TORCH = wheel(
    "torch",
    "2.20.0",
    {"version.py": "cuda: Optional[str] = '13.6'", "lib/libtorch_python.so": b"\0sm_80 sm_90a sm_130\0"},
)
FILES = {
    "torch-2.20.0-cp313-cp313-manylinux_2_34_x86_64.whl": TORCH,
    "torch-2.20.0-cp316-cp316-manylinux_2_34_x86_64.whl": TORCH,
    "torch-2.20.0-cp313-cp313-win_amd64.whl": b"",
    "torchvision-0.33.0-cp313-cp313-manylinux_2_34_x86_64.whl": wheel(
        "torchvision", "0.33.0", {}, "Requires-Dist: torch (==2.20.0)\n"
    ),
    "torchvision-0.34.0-cp313-cp313-manylinux_2_34_x86_64.whl": wheel(
        "torchvision", "0.34.0", {}, "Requires-Dist: torch==2.21.0\n"
    ),
}


class Index(BaseHTTPRequestHandler):
    def do_GET(self):
        project, _, name = self.path.strip("/").partition("/")
        links = "".join(f'<a href="{each}">{each}</a>' for each in FILES if each.startswith(f"{project}-"))
        body = FILES[name] if name else links.encode()
        span = re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", ""))
        self.send_response(206 if span else 200)
        if span:
            start = int(span[1]) if span[1] else max(0, len(body) - int(span[2]))
            self.send_header("Content-Range", f"bytes {start}-{len(body) - 1}/{len(body)}")
            body = body[start:]
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def index():
    with HTTPServer(("127.0.0.1", 0), Index) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_new_release_becomes_a_row_and_old_rows_stay(index, write):
    old = "1.4.0,cu101,linux,x86_64,2.17,3.8,37 50,,0.5.0,0.4.0,inferred"
    table = write("pypi.csv", f"{','.join(refresh_catalogue.COLUMNS)}\n{old}\n")
    CliRunner().invoke(
        refresh_catalogue.main, ["pypi", "--index", index, "--data", table.parent], catch_exceptions=False
    )
    assert [",".join(row) for row in csv.reader(table.read_text().splitlines())][1:] == [
        old,
        "2.20.0,cu136,linux,x86_64,2.34,3.13,80 90 130,,0.33.0,,package",
    ]


def test_every_cuda_in_the_catalogue_has_a_driver_floor():
    assert all(min_driver(build.cuda) for build in catalogue() if build.cuda)
