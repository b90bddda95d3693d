"""Bytes that people or their programs saved, as text: UTF-8, -16 or -32, with or without a byte-order mark."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import chain
from json import detect_encoding


def decode(blocks: Iterable[bytes]) -> Iterator[str]:
    """Bytes that mean nothing become U+FFFD."""
    first = next(blocks := iter(blocks), b"")
    return codecs.iterdecode(chain([first], blocks), detect_encoding(first), "replace")
