"""Visdom on a free port, which jobs on other nodes must reach: so its address has a secret in it."""

from __future__ import annotations

import ast
import atexit
import inspect
import logging
import secrets
import shlex
import socket
import subprocess
import sys
from pathlib import Path
from typing import Any

from announcing import ROOT, announce, write_private
from tornado import httpserver, ioloop, netutil, web
from visdom.server import app, build
from visdom.utils.server_utils import serialize_all

SAVE_EVERY_MS = 60_000


def published_scripts() -> dict[str, str]:
    """By file name. Visdom keeps their addresses inside the function that would download them at each start."""
    function: Any = ast.parse(inspect.getsource(build.download_scripts)).body[0]
    wanted = ("b", "bb", "ext_files", "cdnjs_url")
    steps = [each for each in function.body if isinstance(each, ast.Assign) and each.targets[0].id in wanted]  # type: ignore[attr-defined]
    found: dict[str, Any] = {}
    exec(compile(ast.Module(list(steps), []), "visdom", "exec"), found)
    return {
        "mathjax": found["cdnjs_url"],
        **{name.partition("#")[0]: url for url, name in found["ext_files"].items()},
    }


class Scripts(web.StaticFileHandler):  # type: ignore[misc]
    """The browser fetches them from their publishers, so the cluster needs no internet."""

    addresses = published_scripts()

    async def get(self, path: str, include_body: bool = True) -> None:
        name = path.rpartition("/")[2]
        if path.startswith("js/mathjax/"):
            self.redirect(self.addresses["mathjax"] + path.split("/", 3)[3])
        elif name in self.addresses:
            self.redirect(self.addresses[name])
        else:
            await super().get(path, include_body)


for name in ("tornado.access", "tornado.general"):  # they would write the secret in the log
    logging.getLogger(name).setLevel(logging.CRITICAL)
kept = ROOT / "services" / "visdom"
(kept / "plots").mkdir(parents=True, exist_ok=True, mode=0o700)
base = "" if "--no-token" in sys.argv else f"/{secrets.token_hex(16)}"
listeners = netutil.bind_sockets(0, family=socket.AF_INET)
port, host = listeners[0].getsockname()[1], socket.gethostname()
app.tornado_settings.update(static_handler_class=Scripts, autoreload=False, serve_traceback=False)
board = app.Application(port=port, base_url=base, env_path=str(kept / "plots"))
httpserver.HTTPServer(board, max_buffer_size=1 << 30).add_sockets(listeners)


def save() -> None:
    serialize_all(board.state, env_path=board.env_path)


# The name that a login node calls itself is not always one that compute nodes can reach.
others = subprocess.run("hostname -I", shell=True, capture_output=True, text=True).stdout.split()
hosts = [host, *(each for each in others if ":" not in each)]
address = Path(kept, "address")
write_private(
    address, f"provision_hosts={shlex.quote(' '.join(hosts))} provision_port={port} provision_base={base}\n"
)
atexit.register(address.unlink)
atexit.register(save)
ioloop.PeriodicCallback(save, SAVE_EVERY_MS).start()
announce(["127.0.0.1", port], f"{base}/")
ioloop.IOLoop.current().start()
