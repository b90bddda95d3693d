"""Files over a wire, in either direction. The receiver alone says where each goes, and takes it only if whole."""

import hashlib
import os
import stat
from contextlib import suppress
from typing import Any, BinaryIO, Callable, Dict, Iterator, List, Optional

from provision.ssh.helpers.tree import BLOCK, Tree, drop_bytecode, open_part, part_of, reason
from provision.ssh.helpers.wire import DATA, END, MESSAGE, Wire, as_bytes, standard_wire

Progress = Callable[[int], None]
ROWS_PER_FRAME = 2000
CHANGED = "it was rewritten while it was being sent"
DAMAGED = "it was damaged on the way"


def send(wire: Wire, tree: Tree, files: List[List[Any]], progress: Progress) -> None:
    """Each is a path, and the size and hash of what the receiver has of it."""
    for path, have, their_hash in files:
        try:
            with open(as_bytes(path), "rb") as file:
                ending = _send_one(wire, tree, file, have, their_hash, progress)
            if "hash" in ending:
                tree.moved[path] = ending["size"], ending["mtime_ns"], ending["hash"]
        except OSError as error:
            if isinstance(error, ConnectionError):
                raise
            ending = {"problem": reason(error)}
        wire.say(ending, can_wait=True)
    wire.send(END)


def _send_one(wire: Wire, tree: Tree, file: BinaryIO, have: int, their_hash: str, progress: Progress) -> Any:
    before, digest = os.fstat(file.fileno()), tree.digest(file, have)
    if digest.hexdigest() != their_hash or file.tell() > before.st_size:
        file.seek(0)
        digest = hashlib.sha256()
    wire.say({"offset": file.tell(), "size": before.st_size}, can_wait=True)
    for block in iter(lambda: file.read(min(BLOCK, before.st_size - file.tell())), b""):
        digest.update(block)
        wire.send(DATA, data=block, can_wait=True)
        progress(len(block))
    if os.fstat(file.fileno()).st_mtime_ns != before.st_mtime_ns:  # a log that has only grown is fine
        file.seek(0)
        if tree.digest(file, before.st_size).digest() != digest.digest() or file.tell() < before.st_size:
            return {"problem": CHANGED}
    size, mtime_ns = before.st_size, before.st_mtime_ns
    return {"hash": digest.hexdigest(), "size": size, "mtime_ns": mtime_ns, "mode": before.st_mode}


def receive(wire: Wire, tree: Tree, paths: List[str], progress: Progress) -> Iterator[Optional[str]]:
    """Yields what went wrong with each."""
    for path in paths:
        head = wire.receive().json()
        yield str(head["problem"]) if "problem" in head else _receive_one(wire, tree, path, head, progress)
    if wire.receive().kind != END:
        raise EOFError("more was sent than was asked for")


def _receive_one(wire: Wire, tree: Tree, path: str, head: Any, progress: Progress) -> Optional[str]:
    have, digest = tree.begun.pop(path, (0, None)) if head["offset"] else (0, hashlib.sha256())
    if head["offset"] != have:
        raise EOFError("it was resumed from where it had not got to")
    ending: Dict[str, Any] = {}

    def blocks() -> Iterator[bytes]:
        left = head["size"] - head["offset"]
        frame = wire.receive()
        while frame.kind == DATA and len(frame.data) <= left:
            left -= len(frame.data)
            progress(len(frame.data))
            yield frame.data
            frame = wire.receive()
        ending.update(frame.json() if frame.kind == MESSAGE else {"problem": DAMAGED})

    coming = blocks()
    try:
        os.makedirs(os.path.dirname(as_bytes(path)), exist_ok=True)
        with open_part(path, os.O_RDWR | os.O_CREAT) as file:
            file.truncate(head["offset"])
            file.seek(head["offset"])
            for block in coming:
                digest.update(block)
                file.write(block)
        if ending.get("hash") != digest.hexdigest():
            os.remove(part_of(path))
            return str(ending.get("problem", DAMAGED))
        _put_in_place(path, int(ending["mode"]), int(ending["mtime_ns"]))
        tree.moved[path] = int(head["size"]), int(ending["mtime_ns"]), digest.hexdigest()
    except OSError as error:
        if isinstance(error, ConnectionError):
            raise
        for _ in coming:
            pass
        return reason(error)
    return None


def _put_in_place(path: str, mode: int, mtime_ns: int) -> None:
    """A file is never more open than its source, or than this side's umask allows. One that was read-only stays so."""
    part = part_of(path)
    usual = os.stat(part).st_mode & 0o666
    is_locked = os.path.isfile(as_bytes(path)) and not os.lstat(as_bytes(path)).st_mode & stat.S_IWUSR
    with suppress(OSError):  # some file systems keep no modes
        os.chmod(part, (usual | (usual & 0o444) >> 2) & (mode | 0o600))
    os.utime(part, ns=(mtime_ns, mtime_ns))
    os.replace(part, as_bytes(path))
    if is_locked:  # a running job may link to it
        os.chmod(as_bytes(path), os.stat(as_bytes(path)).st_mode & ~stat.S_IWUSR)
    drop_bytecode(as_bytes(path))


def main() -> None:
    wire = standard_wire()
    tree = Tree(wire.beat)
    with suppress(EOFError, ConnectionError):
        while True:
            task, arguments = wire.receive().json()
            tree.moved.clear()
            if task == "send":
                send(wire, tree, arguments[0], lambda _: wire.beat())
            elif task == "receive":
                _answer(wire, iter(list(receive(wire, tree, arguments[0], lambda _: wire.beat()))))
            else:
                _answer(wire, getattr(tree, task)(*arguments))


def _answer(wire: Wire, rows: Iterator[Any]) -> None:
    batch = []
    for row in rows:
        batch.append(row)
        if len(batch) == ROWS_PER_FRAME:
            wire.say(batch)
            batch = []
    wire.say(batch, can_wait=True)
    wire.send(END)
