"""A Remote over a login, which keeps within sshd's limit on channels."""

import threading
from contextlib import suppress

from provision.ssh.channel import BufferedChannel, Channel
from provision.ssh.idle_shells import IdleShells
from provision.ssh.link import Link
from provision.ssh.remote import Remote

MAX_CHANNELS = 8  # sshd allows ten, and the system's ssh keeps one for its master


class SshRemote(Remote):
    def __init__(self, login: Link) -> None:
        self._link = login
        self.name = login.hop.alias
        self.idle_shells = IdleShells()
        self._free = threading.BoundedSemaphore(MAX_CHANNELS)

    def stream(self) -> Channel:
        self._free.acquire()
        try:
            return _Counted(self._link.open_shell(), self._free)
        except BaseException:
            self._free.release()
            raise

    def is_alive(self) -> bool:
        return self._link.is_alive()


class _Counted(BufferedChannel):
    def __init__(self, channel: Channel, free: threading.BoundedSemaphore) -> None:
        super().__init__(channel, b"")
        self._free = [free]
        self.close = self._close_once

    def _close_once(self) -> None:
        self._channel.close()
        with suppress(IndexError):
            self._free.pop().release()
