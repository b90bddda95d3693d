"""A log as lines, each apart from what launchers and loggers put before it. Pure."""

import re
from collections.abc import Sequence
from typing import Literal

from provision.core.frozen import frozen
from provision.core.safe_text import without_controls

LONGEST_LINE = 2000
_MOST_PREFIXES = 10
_MOST_LEARNED = 8
Level = Literal["", "remark", "error"]  # a remark is a warning, or less

_LEVEL = r"(?:DEBUG|INFO|NOTICE|WARN(?:ING)?|ERROR|CRITICAL|FATAL)"
_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"
_PLACE = r"[\w./<>-]{1,200}:\d{1,6}"
# Who wrote the line: srun -l, torchrun, mpirun, Ray and vLLM, pdsh. `cv2.error` is no host.
_PROCESS = re.compile(
    r" {0,5}\d{1,5}:(?: |$)|\[(?:rank|default)? ?\d{1,5}\]: ?|\[\d{1,5},\d{1,5}\]<std(?:out|err)>: ?"
    r"|\([^()]{0,100}pid=\d{1,9}[^()]{0,60}\) ?|\((?:raylet|worker_\d{1,5})[^()]{0,40}\)(?: :)? ?"
    r"|(?:[a-z][a-z-]{0,30}\d[a-z\d.-]{0,40}|\d{1,3}(?:\.\d{1,3}){3})(?<!\.error):(?: |$)"
)
_STAMP = re.compile(
    rf"(?P<glog>[IWEF])\d{{4}} \d\d:\d\d:[\d.]{{2,24}} .{{0,200}}?:\d{{1,6}}\] ?"
    rf"|\[(?P<c10>[IWEF])\d{{0,4}} [^\]]{{0,200}}\] ?"
    rf"|(?:\d{{4}}[-/])?\d\d[-/]\d\d(?:/\d{{2,4}})?[ T_]{_TIME}(?:: (?P<tf>[IWEF]) {_PLACE}\]|:)? ?"
    rf"|(?:[A-Z][a-z]{{2}} {{1,2}}){{1,2}}\d\d? {_TIME} ?|{_TIME}:? ?"
    rf"|[-|\s]{{0,3}}(?:wandb: )?(?P<level>{_LEVEL})\b(?::[\w.]{{1,100}}:(?! )|:| {{0,5}}[-|](?= ))? ?"
    rf"|[-|] [\w.]{{1,100}} [-|](?= {_LEVEL})"
    rf"| ?\[(?P<bracket>[^\[\]]{{1,120}})\](?::| -| >>)? ?|{_PLACE}(?: --| -|\])? (?=\S)"
)
_LEVEL_IN_BRACKET = re.compile(rf"(?<![=\w]){_LEVEL}\b", re.IGNORECASE)
_WARNING = re.compile(
    r"(?:\S{1,400} )?\w{0,60}Warning: |(?:\S{1,100}: )?(?i:warning|note)\b|\s{0,8}(?:warnings\.)?warn\("
    r"|.{0,100}NCCL INFO "
)
_BEFORE_TRACEBACK = re.compile(r"(\S.{0,200}?)Traceback \(most recent call last\):$")
_BEFORE_FRAME = re.compile(r'(\S.{0,200}?)  File "')
# A progress bar does not end its line, so the next message is joined to it.
_AFTER_BAR = re.compile(r"(?:it/s|s/it|B/s)(?:, [^\]\n]{0,300})?\] {0,200}(?=[^\s\]])")


@frozen
class Line:
    raw: str
    text: str  # without colours
    body: str  # and without prefixes
    process: str
    level: Level


def read_lines(log: str) -> list[Line]:
    lines = _read(log, None)
    learned = _learn_prefix(lines)
    return _read(log, learned) if learned else lines


def _learn_prefix(lines: Sequence[Line]) -> re.Pattern[str] | None:
    """A prefix of no known form shows itself by standing before both a traceback's first line and its frames."""

    def shapes(before: re.Pattern[str]) -> set[str]:
        prefixes = {found[1] for line in lines if (found := before.match(line.body))}
        return {r"\d+".join(map(re.escape, re.split(r"\d+", prefix))) for prefix in prefixes}

    shared = shapes(_BEFORE_TRACEBACK) & shapes(_BEFORE_FRAME)
    shared.discard(re.escape("| "))  # the margin of an exception group
    return re.compile("|".join(sorted(shared, reverse=True)[:_MOST_LEARNED])) if shared else None


def _read(log: str, learned: re.Pattern[str] | None) -> list[Line]:
    known: dict[str, list[Line]] = {}
    lines = []
    for whole in re.split(r"[\r\n]+", log):
        raw = whole[:LONGEST_LINE]
        if raw not in known:
            text = without_controls(raw).rstrip()
            bar = _AFTER_BAR.search(text)
            parts = [text[: bar.end()], text[bar.end() :]] if bar else [text]
            known[raw] = [_parse(raw.strip(), part, learned) for part in parts if part]
        lines += known[raw]
    return lines


def _parse(raw: str, text: str, learned: re.Pattern[str] | None) -> Line:
    position, process, word = 0, "", ""
    for _ in range(_MOST_PREFIXES):
        if found := _PROCESS.match(text, position):
            process += found[0].strip()
        elif found := _STAMP.match(text, position):
            inside = _LEVEL_IN_BRACKET.search(found["bracket"] or "")
            said = found["glog"] or found["c10"] or found["tf"] or found["level"] or (inside and inside[0])
            word = said or word
        elif learned and (found := learned.match(text, position)):
            process += re.sub(_TIME, "", found[0]).strip()
        else:
            break
        position = found.end()
    body = text[position:]
    level: Level = "" if not word else "error" if word[0].upper() in "ECF" else "remark"
    return Line(raw, text, body, process, "remark" if _WARNING.match(body) else level)
