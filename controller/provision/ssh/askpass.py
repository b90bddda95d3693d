"""Started by the system's ssh, to pass a prompt or a tunnel back to the process that started ssh."""

import os
import sys

from provision.core.threads import in_background
from provision.ssh.channel import CHUNK, pump
from provision.ssh.private_socket import Peer

ADDRESS_VARIABLE, KEY_VARIABLE = "PROVISION_HELPER_ADDRESS", "PROVISION_HELPER_KEY"


def main(task: str, prompt: str = "") -> int:
    peer = Peer.connect(os.environ[ADDRESS_VARIABLE], os.environ[KEY_VARIABLE])
    peer.say(task=task, prompt=prompt, notice=os.environ.get("SSH_ASKPASS_PROMPT") == "none")
    answer = peer.hear()["answer"]
    if answer is None:
        return 1
    if task == "ask":
        _write(f"{answer}\n".encode())
    else:
        in_background(lambda: pump(lambda: os.read(0, CHUNK), peer.send, peer.close_input))
        pump(peer.receive, _write, peer.close)
    return 0


def _write(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:3]))
