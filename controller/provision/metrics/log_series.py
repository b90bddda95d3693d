"""`provision metrics parse`: the series that the agent would find in a log."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from provision.core.errors import UsageError
from provision.core.formatting import some
from provision.core.platform import system
from provision.core.text import decode
from provision.core.ui import UI
from provision_agent.spool import MAX_NAMES, has_room_for, plain
from provision_agent.training.printed.lines import MAX_LINE
from provision_agent.training.printed.parser import MAX_PATTERN_S, Parser
from provision_agent.training.printed.steps import Step

MAX_LOG_BYTES, MAX_LEFT_OUT = 1 << 30, 10_000
BLOCK_BYTES, PATTERN_BLOCK_BYTES = 64 << 10, 4 << 10


def parse_log(path: Path, patterns: Sequence[str], ui: UI | None = None) -> dict[str, list[float | str]]:
    parser = Parser(patterns)
    series: dict[str, list[float | str]] = defaultdict(list)
    left_out: dict[str, None] = {}
    # A pattern is timed on each block, so it gets small ones.
    blocks = _blocks(path, PATTERN_BLOCK_BYTES if patterns else BLOCK_BYTES)
    for step in _steps(parser, map(str.encode, decode(blocks))):
        for name, value in step.values.items():
            if name in series or has_room_for(name, len(series)):
                series[name].append(plain(value))
            elif len(left_out) < MAX_LEFT_OUT:
                left_out[name] = None
    if left_out and ui:
        ui.tell("warning", f"over the limit of {MAX_NAMES} names, these are left out: {some([*left_out])}")
    if parser.lines.overlong and ui:
        limit = f"the limit of {MAX_LINE >> 10} KiB"
        ui.tell("warning", f"lines over {limit} are passed over, and it has {parser.lines.overlong:,}")
    return dict(series)


def _steps(parser: Parser, blocks: Iterable[bytes]) -> Iterator[Step]:
    for block in blocks:
        yield from _in_time(parser.feed(block))
    yield from _in_time(parser.finish())


def _in_time(steps: Iterator[Step]) -> list[Step]:
    try:
        with system.cpu_limit(MAX_PATTERN_S):
            return [*steps]
    except TimeoutError:
        limit = f"{MAX_PATTERN_S:g} s of CPU on {PATTERN_BLOCK_BYTES >> 10} KiB of the log"
        raise UsageError(
            f"the patterns took over the limit of {limit}",
            "look for a repeat inside a repeat, such as (\\w+)+",
        ) from None


def _blocks(path: Path, size: int) -> Iterator[bytes]:
    try:
        if path.stat().st_size > MAX_LOG_BYTES:
            cause = f"{path} is larger than the limit of {MAX_LOG_BYTES >> 30} GiB"
            raise UsageError(cause, "try a part of it")
        with path.open("rb") as file:
            blocks = iter(lambda: file.read(size), b"")
            yield next(filter(None, (block.lstrip(b"\0") for block in blocks)), b"")  # past a leading hole
            yield from blocks
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}", "check the file's name") from error
