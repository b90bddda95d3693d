"""Whose process is at the other end of a loopback connection. Any user of a machine can make one."""

import os
import socket
import sys
from contextlib import suppress
from pathlib import Path

import psutil

Address = tuple[str, int]
_MAPPED = "::ffff:"  # an IPv6 socket reaches an IPv4 address under this prefix
_TABLES = {"/proc/net/tcp": (socket.AF_INET, ""), "/proc/net/tcp6": (socket.AF_INET6, _MAPPED)}
_READS = 3  # a table that changes while it is read can skip a row
_last_client = 0


def is_own(connection: socket.socket) -> bool:
    """Whether this user made it. If that cannot be told, the answer is no."""
    with suppress(OSError, ValueError, psutil.Error):
        client, server = connection.getpeername(), connection.getsockname()
        if sys.platform == "linux":
            return _is_own_in_proc(client, server, os.geteuid())
        return is_in_own_process(client, server)
    return False


def _is_own_in_proc(client: Address, server: Address, own_uid: int) -> bool:
    for table, (family, prefix) in [*_TABLES.items()] * _READS:
        ends = f" {_as_in_proc(client, family, prefix)} {_as_in_proc(server, family, prefix)} "
        with suppress(FileNotFoundError), Path(table).open(encoding="ascii") as rows:
            for fields in (row.split() for row in rows if ends in row):
                uid, inode = int(fields[7]), int(fields[9])
                # A socket that has been closed has no inode, and is listed as root's whoever made it.
                if inode:
                    return uid in (own_uid, 0)  # root can become this user anyway
    return False


def _as_in_proc(address: Address, family: int, prefix: str) -> str:
    words = memoryview(socket.inet_pton(family, prefix + address[0])).cast("I")
    return "".join(f"{word:08X}" for word in words) + f":{address[1]:04X}"


def is_in_own_process(client: Address, server: Address) -> bool:
    """For systems with no /proc. It asks each process in turn, so the latest client is asked first."""
    global _last_client
    user = psutil.Process().username()
    for pid in sorted(psutil.pids(), key=lambda pid: pid != _last_client):
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            for each in process.net_connections("tcp") if process.username() == user else ():
                ends = [(end[0].removeprefix(_MAPPED), end[1]) for end in (each.laddr, each.raddr) if end]
                if ends == [client, server]:
                    _last_client = pid
                    return True
    return False
