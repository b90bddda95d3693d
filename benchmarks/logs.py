"""How fast training values are found in a log."""

import random
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import report, seconds

TARGET_MB_S = 20
MESSAGES = [
    "loader | opened shard {} of 4096 at /data/corpus/part-{}.tar",
    "worker {} is waiting for the next batch, and its queue holds {} items",
    "cache | request {} returned an error, and will be tried again in {} ms",
    "checkpoint | the writer has flushed block={} after {} attempts",
]
_WORDS = "the a reader writer has opened closed another shard file buffer queue of from to while node waits"
WORDS = _WORDS.split()


def parse(lines=600_000):
    """The whole command, start-up included. Half the prose is from templates, and half never repeats."""
    chance = random.Random(0)

    def line(number):
        if number % 100 == 0:
            return f"step {number} | loss {chance.random():.4f} | lr 3.0e-04"
        if number % 2:
            return " ".join(chance.choices(WORDS, k=12))
        return chance.choice(MESSAGES).format(chance.randrange(4096), number)

    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        log.write_text(
            "".join(f"2026-03-14 10:{n // 60 % 60:02}:{n % 60:02} INFO {line(n)}\n" for n in range(lines))
        )
        command = [Path(sys.executable).with_name("provision"), "metrics", "parse", "--json", log]
        took = seconds(lambda: subprocess.run(command, stdout=subprocess.DEVNULL, check=True), repeats=5)
        report("metrics parse", log.stat().st_size / 1e6 / took, "the target", TARGET_MB_S, "MB/s")
