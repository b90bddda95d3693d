"""Nodes that a login message reserves, in lines such as `Reserved 10 Jan - 7 May 2027 : xgpc5-9 (a course)`. Pure."""

import re
from contextlib import suppress
from datetime import date

_MAX_LABEL = 63  # characters in one part of a host name
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DATE = re.compile(rf"(?ai)(\d\d?)(?:st|nd|rd|th)? +({'|'.join(_MONTHS)})[a-z]*\.?(?:,? +(\d{{4}}))?")


def reservation_of(node: str, message: str, today: date) -> str | None:
    """The line that reserves this node today."""
    short = node.rpartition("@")[2].partition(".")[0].lower()[:_MAX_LABEL]
    for line in message.splitlines():
        said = re.search(r"(?i)\breserved\b(.*?) ?:(?!\d\d)(.*)", line[:1000])
        if said and _lists(re.sub(r"\(.*?\)", "", said[2]).lower(), short) and _includes(said[1], today):
            return " ".join(said[0].split())
    return None


def _lists(nodes: str, node: str) -> bool:
    numbered = re.fullmatch(r"(.*?)(\d+)", node)
    if numbered:
        stem, number = re.escape(numbered[1]), int(numbered[2])
        for listed in re.findall(rf"(?<![\w-]){stem}\[?(\d(?:[\d,-]|, (?=\d)|(?<=-){stem})*)", nodes):
            spans = re.findall(rf"(\d+)(?:-(?:{stem})?(\d+))?", listed)
            if any(int(first) <= number <= int(last or first) for first, last in spans):
                return True
    return node in re.findall(r"[\w-]+", nodes)


def _includes(period: str, today: date) -> bool:
    """A period that cannot be read is taken to hold: it is someone else's node until shown otherwise."""
    days = [(int(day), _MONTHS.index(month.lower()) + 1, year) for day, month, year in _DATE.findall(period)]
    with suppress(ValueError):
        if len(days) == 2:
            (first_day, first_month, first_year), (last_day, last_month, last_year) = days
            wraps = (first_month, first_day) > (last_month, last_day)
            is_past_new_year = (today.month, today.day) <= (last_month, last_day)
            last = date(int(last_year or today.year + (wraps and not is_past_new_year)), last_month, last_day)
            return date(int(first_year or last.year - wraps), first_month, first_day) <= today <= last
        if len(days) == 1 and days[0][2]:
            moment = date(int(days[0][2]), days[0][1], days[0][0])
            return moment <= today if re.search(r"(?i)\bfrom\b", period) else today <= moment
    return True
