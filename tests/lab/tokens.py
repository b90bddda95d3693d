"""The service that public registries send a client to, to trade its password for a token."""

import base64
import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15

from tests.lab.machines import run


def _encoded(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


@contextmanager
def token_service(folder, user, password):
    """Yields a registry's settings for it."""
    key, certificate = folder / "token.key", folder / "token.crt"
    run(
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=lab",
        "-keyout",
        key,
        "-out",
        certificate,
    )
    login = "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()

    def token(scopes):
        access = [
            {"type": kind, "name": name, "actions": may.split(",")}
            for kind, name, may in (each.split(":") for each in scopes)
        ]
        head = {"alg": "RS256", "x5c": ["".join(certificate.read_text().splitlines()[1:-1])]}
        claims = {"iss": "lab", "aud": "lab", "exp": int(time.time()) + 300, "access": access}
        signed = ".".join(_encoded(json.dumps(each).encode()) for each in (head, claims))
        signer = serialization.load_pem_private_key(key.read_bytes(), None)
        return f"{signed}.{_encoded(signer.sign(signed.encode(), PKCS1v15(), hashes.SHA256()))}"

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            is_known = self.headers["Authorization"] == login
            self.send_response(200)
            self.end_headers()
            self.wfile.write(
                json.dumps({"token": token(parse_qs(urlsplit(self.path).query)["scope"] * is_known)}).encode()
            )

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        realm = f"http://127.0.0.1:{server.server_port}/token"
        try:
            yield {"realm": realm, "service": "lab", "issuer": "lab", "rootcertbundle": str(certificate)}
        finally:
            server.shutdown()
