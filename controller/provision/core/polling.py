"""Asking again until something is so."""

from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")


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
