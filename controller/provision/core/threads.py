"""Work in the background, and waiting for it."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

Result = TypeVar("Result")


def in_background(work: Callable[[], Result]) -> Future[Result]:
    """Unlike an executor's, this thread cannot keep the program alive by blocking on a dead link."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def alongside(work: Callable[[], Result], meanwhile: Callable[[], object] | None) -> Result:
    """For work that mostly waits. `meanwhile` stays in this thread, where it may import and ask."""
    if not meanwhile:
        return work()
    running = in_background(work)
    meanwhile()
    return running.result()


def wait_for(future: Future[Result], seconds: float) -> bool:
    done = threading.Event()
    future.add_done_callback(lambda _: done.set())
    return done.wait(seconds)


def poll(
    ask: Callable[[], Result], until: Callable[[Result], object], timeout_s: float, every_s: float
) -> Result:
    """Returns the last answer, whether or not it would do."""
    import tenacity

    return tenacity.Retrying(
        retry=tenacity.retry_if_result(lambda answer: not until(answer)),
        stop=tenacity.stop_after_delay(timeout_s),
        wait=tenacity.wait_fixed(every_s),
        retry_error_callback=lambda state: state.outcome and state.outcome.result(),
    )(ask)
