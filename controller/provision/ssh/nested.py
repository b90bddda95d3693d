"""A machine that is reached by a command on another, such as a job's node by srun."""

from provision.ssh.channel import Channel
from provision.ssh.helper import hand_over
from provision.ssh.remote import Remote
from provision.ssh.script import script


class NestedRemote(Remote):
    def __init__(self, before: Remote, hop: str, name: str) -> None:
        """`hop` is a script that prints $READY and becomes `sh -s` over there."""
        self._before, self.hop, self.name, self.setup = before, hop, name, before.setup

    def stream(self) -> Channel:
        return hand_over(self._before, self.hop, f"reach {self.name}")


def hop_to_host(name: str) -> str:
    """A site's login name may lead to another of its login nodes each time."""
    return script(__file__, "same_host.sh", HOST=name)
