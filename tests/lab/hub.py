"""A stand-in for the Hugging Face hub that only the login node reaches. Run as a script, it is the server."""

import hashlib
import json
import shutil
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
FILES = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
PORT, COMMIT = 8090, "0" * 40


def serve_model():
    """With the real model's files, from its publisher."""
    from filelock import FileLock

    from provision.core import downloads
    from tests.lab import machines
    from tests.lab.topology import CACHE, HOSTS, STATE

    served, kept = STATE / "shared/hub", CACHE / "hub"
    if not served.exists():
        kept.mkdir(exist_ok=True)
        with FileLock(CACHE / "hub.lock"):
            for name in (name for name in FILES if not (kept / name).exists()):
                response = downloads.session().get(
                    f"https://huggingface.co/{MODEL}/resolve/main/{name}", timeout=300
                )
                response.raise_for_status()
                (kept / name).write_bytes(response.content)
        shutil.copytree(kept, served)
        shutil.copy(__file__, served)
        machines.start_on("bastion", "python3 /srv/lab/hub/hub.py", "hub")
    return f"http://{HOSTS['bastion'].bridge}:{PORT}"


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        path, folder = self.path.partition("?")[0], Path(sys.argv[0]).parent
        name, body, status = path.rpartition("/")[2], b"{}", 200
        if path.startswith(f"/api/models/{MODEL}/tree"):
            listing = [
                {"type": "file", "path": n, "size": (folder / n).stat().st_size, "oid": COMMIT} for n in FILES
            ]
            body = json.dumps(listing).encode()
        elif path.startswith(f"/api/models/{MODEL}"):
            body = json.dumps(
                {"id": MODEL, "sha": COMMIT, "siblings": [{"rfilename": n} for n in FILES]}
            ).encode()
        elif name in FILES:
            body = (folder / name).read_bytes()
        else:
            status = 404
        self.send_response(status)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


if __name__ == "__main__":
    ThreadingHTTPServer(("", PORT), Hub).serve_forever()
