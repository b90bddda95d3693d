"""Getting past a bastion that forwards nothing: by a relay command on it, or by its own ssh."""

from provision.core.errors import ProvisionError, last_line
from provision.core.threads import in_background, wait_for
from provision.ssh import link
from provision.ssh.channel import BufferedChannel, Channel, read_past
from provision.ssh.remote import SHELL
from provision.ssh.script import Value, script
from provision.ssh.ssh_config import Hop

_READY = b"provision-through\n"


def relay(bastion: link.Link, host: str, port: int) -> Channel:
    """A TCP connection made by a command on the bastion. SSH still runs end to end through it."""
    channel = _start(bastion, RELAY=True, HOST=host, PORT=port, COMMAND=None)
    greeting = in_background(channel.receive)
    if wait_for(greeting, link.CONNECT_TIMEOUT_S) and greeting.result():
        return BufferedChannel(channel, greeting.result())
    reason = last_line(channel.complaint()) if greeting.done() else "timed out"
    channel.close()
    raise OSError(reason)


class NestedLink(link.Link):
    """`ssh bastion`, then `ssh host`, as by hand: for sites where the credentials live on the bastion."""

    def __init__(self, hop: Hop, bastion: link.Link) -> None:
        self.hop, self._bastion = hop, bastion
        trial = self.open_shell()
        trial.send(b"echo " + _READY)
        answer = in_background(lambda: read_past(trial, _READY, bytearray()))
        try:
            if not wait_for(answer, link.CONNECT_TIMEOUT_S * 2) or answer.result() is None:
                said = last_line(trial.complaint())
                if "denied" in said or "verification failed" in said:
                    raise link.refused(hop, said, f"`ssh {hop}` must work on {bastion.hop} with no prompt")
                raise link.unreachable(hop, said, bastion.hop)
        finally:
            trial.close()

    def open_shell(self) -> Channel:
        hop, timeout = self.hop, link.CONNECT_TIMEOUT_S
        options = ["-oBatchMode=yes", "-oStrictHostKeyChecking=yes", f"-oConnectTimeout={timeout}"]
        command = ["ssh", "-T", *options, "-l", hop.user, "-p", str(hop.port), "--", hop.hostname, SHELL]
        return _start(self._bastion, RELAY=False, COMMAND=command)

    def open_tunnel(self, host: str, port: int) -> Channel:
        raise link.ForwardingOff

    def is_alive(self) -> bool:
        return self._bastion.is_alive()

    def close(self) -> None:
        pass


def _start(bastion: link.Link, **values: Value) -> Channel:
    channel = bastion.open_shell()
    channel.send(f"{{\n{script(__file__, 'bastion.sh', **values)}}}\n".encode())
    reading = in_background(lambda: read_past(channel, _READY, bytearray()))
    if wait_for(reading, link.CONNECT_TIMEOUT_S * 2) and (rest := reading.result()) is not None:
        return BufferedChannel(channel, rest)
    said = last_line(channel.complaint())
    channel.close()
    raise ProvisionError(
        f"{bastion.hop} neither forwards connections nor runs commands: {said}",
        "ask the site how tools are meant to get through, or run provision on the login node",
        "tcp",
    )
