"""Shells that have run one script and can take the next, which saves two round trips and the user's rc files."""

import time
from contextlib import suppress
from dataclasses import dataclass, field

from provision.core.threads import in_background
from provision.ssh.channel import Channel

# Both are short, since a login has few channels and others may be waiting for one.
IDLE_S, LIFE_S = 0.5, 5


@dataclass(frozen=True)
class Shell:
    channel: Channel
    opened_at: float = field(default_factory=time.monotonic)


class IdleShells:
    def __init__(self) -> None:
        self._shells: dict[object, Shell] = {}

    def take(self) -> Shell | None:
        with suppress(KeyError):
            return self._shells.popitem()[1]
        return None

    def keep(self, shell: Shell) -> None:
        if time.monotonic() - shell.opened_at > LIFE_S:
            shell.channel.close()
            return
        self._shells[turn := object()] = shell

        def close_if_untaken() -> None:
            time.sleep(IDLE_S)
            if self._shells.pop(turn, None):
                shell.channel.close()

        in_background(close_if_untaken)
