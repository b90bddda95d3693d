"""witness.py guard|watch SIGNAL...: writes a byte for each of these that it gets, after a 0 once it is up.

It starts with them blocked, so none is lost.
"""

import os
import signal
import sys
import threading
from contextlib import suppress


def report() -> None:
    os.write(1, bytes(1))
    while True:
        os.write(1, bytes([signal.sigwait([*map(int, sys.argv[2:])])]))


with suppress(OSError), open("/proc/self/comm", "w") as file:
    file.write("provision")
threading.Thread(target=report, daemon=True).start()
os.read(0, 1)
# The supervisor has gone. What it left running must not go on beside the job that replaces it.
if sys.argv[1] == "guard":
    os.kill(0, signal.SIGKILL)
