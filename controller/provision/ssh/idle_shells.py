"""Shells that are ready for a script, which saves two round trips and the user's rc files."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import field

from provision.core.frozen import frozen
from provision.core.threads import in_background
from provision.ssh.channel import Channel

# Both are short, since a login has few channels and others may be waiting for one.
IDLE_S, LIFE_S = 0.5, 5


@frozen
class Shell:
    channel: Channel
    opened_at: float = field(default_factory=time.monotonic)


class IdleShells:
    def __init__(self) -> None:
        self._shells: dict[object, Future[Shell]] = {}

    @property
    def has_one(self) -> bool:
        return bool(self._shells)

    def take(self) -> Shell | None:
        """It waits for one that is starting."""
        try:
            _, shell = self._shells.popitem()
        except KeyError:
            return None
        return shell.result()

    def start_one(self, stream: Callable[[], Channel]) -> None:
        if not self.has_one:
            self._offer(in_background(lambda: Shell(stream())))

    def keep(self, shell: Shell) -> None:
        if time.monotonic() - shell.opened_at > LIFE_S:
            shell.channel.close()
            return
        ready: Future[Shell] = Future()
        ready.set_result(shell)
        self._offer(ready)

    def _offer(self, shell: Future[Shell]) -> None:
        self._shells[turn := object()] = shell

        def close_if_untaken() -> None:
            has_failed = shell.exception()
            time.sleep(IDLE_S)
            if self._shells.pop(turn, None) and not has_failed:
                shell.result().channel.close()

        in_background(close_if_untaken)
