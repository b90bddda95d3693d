"""When a check runs: an interval, a cron line, or `off`."""

import re
from datetime import datetime, timezone

from apscheduler.triggers.base import BaseTrigger
from apscheduler.triggers.interval import IntervalTrigger
from cronsim import CronSim, CronSimError

from provision.core import units

LONGEST_S = 366 * 86400


class _Cron(BaseTrigger):  # type: ignore[misc]
    """APScheduler's own counts the week from Monday, and joins a day and a weekday otherwise than cron does."""

    def __init__(self, line: str) -> None:
        self._line = line

    def get_next_fire_time(self, previous: datetime | None, now: datetime) -> datetime | None:
        after = (previous or now).astimezone().replace(tzinfo=None)
        return next((each.astimezone() for each in CronSim(self._line, after)), None)


def trigger_for(text: str) -> BaseTrigger | None:
    if text.lower() in ("off", "never", "false", "no"):
        return None
    if len(text.split()) == 5:
        trigger = _Cron(
            re.sub(r"(?<!sun)(?<!\b0)-sun", "-7", text.lower())
        )  # cron itself cannot end a range with `sun`
        try:
            if trigger.get_next_fire_time(None, datetime.now(timezone.utc)):
                return trigger
        except CronSimError as error:
            raise ValueError(f"this is no cron line: {str(error).lower()}") from error
        raise ValueError("that time never comes; `off` turns the check off")
    if not 1 <= (seconds := units.seconds(text, "m")) <= LONGEST_S:
        raise ValueError("an interval must be from a second to a year; `off` turns the check off")
    return IntervalTrigger(seconds=seconds)
