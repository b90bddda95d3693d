"""Parses, calls the API, and renders. Commands import their work only when they run."""

import atexit
import gc
import sys


def main(arguments: list[str] | None = None) -> None:
    try:
        if arguments is None:
            arguments = sys.argv[1:]
            # A command mostly allocates its imports, and searching those for garbage takes a tenth of its time.
            gc.set_threshold(100_000)
            atexit.register(gc.freeze)
            sys.setswitchinterval(0.0005)  # or a thread that imports holds up each step of the login by 5 ms
        from provision.cli.dispatch import dispatch  # here, since Ctrl-C may come while it loads

        sys.exit(dispatch(arguments))
    except KeyboardInterrupt:
        sys.exit(130)
