"""The wire format of protocol buffers, read with no library."""

from __future__ import annotations

from typing import Any, Iterator


def signed(number: int) -> int:
    return number - (number >> 63 << 64)  # two's complement


def fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """Each number, with an integer or bytes. A damaged message raises a LookupError."""
    at = 0

    def varint() -> int:
        nonlocal at
        number = message[at]
        if number < 0x80:
            at += 1
            return number
        number = 0
        for shift in range(0, 70, 7):
            number, at = number | (message[at] & 0x7F) << shift, at + 1
            if message[at - 1] < 0x80:
                break
        return number

    while at < len(message):
        number, kind = divmod(varint(), 8)
        if kind == 0:
            yield number, varint()
        else:
            size = varint() if kind == 2 else {1: 8, 5: 4}[kind]
            yield number, message[at : at + size]
            at += size
