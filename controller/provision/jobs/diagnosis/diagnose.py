"""From a log, and what is known of its job, to one cause. Pure."""

import re
from dataclasses import asdict, replace
from typing import Any

from provision.core.frozen import frozen
from provision.jobs.diagnosis.blame import culprit, root_behind
from provision.jobs.diagnosis.causes import BY_NAME, Kind
from provision.jobs.diagnosis.downloads import cure_for
from provision.jobs.diagnosis.failures import Failure, Findings, read_failures

_LAST_LINES = 5
_FEW_STEPS = 20  # that other processes may take after one has died
_BY_STATE = {
    "TIMEOUT": "time_limit",
    "DEADLINE": "time_limit",
    "OUT_OF_MEMORY": "host_out_of_memory",
    "PREEMPTED": "preempted",
    "NODE_FAIL": "node_failure",
    "BOOT_FAIL": "node_failure",
    "CANCELLED": "cancelled",
}


@frozen
class Diagnosis:
    cause: str
    summary: str
    advice: str
    evidence: str | None = None  # the line that shows it
    job: str | None = None  # of an array, the task

    @classmethod
    def named(cls, name: str, evidence: str | None = None) -> "Diagnosis":
        return cls(name, BY_NAME[name].summary, BY_NAME[name].advice, evidence)

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


NOTHING_WRONG = Diagnosis("none", "Nothing in its log points to a problem.", "There is nothing to change.")


def diagnose(
    log: str,
    state: str | None = None,
    wanted_gpu: bool = True,
    command: str | None = None,
    packages_from: str | None = None,
) -> Diagnosis:
    """With no state, the log is all that there is to go by. `packages_from` picks from a cause's `advice_for`."""
    findings = read_failures(log)
    if not wanted_gpu:
        findings = replace(
            findings, quiet=[each for each in findings.quiet if each.cause.name != "ran_on_cpu"]
        )
    return _Case(findings, command, packages_from).diagnose(state)


@frozen
class _Case:
    findings: Findings
    command: str | None
    packages_from: str | None

    def diagnose(self, state: str | None) -> Diagnosis:
        if state in _BY_STATE:
            return self._ended(Diagnosis.named(_BY_STATE[state]))
        if state not in (None, "FAILED"):
            return self._blame(self._masked()) or self._healthy()
        if not state and (ending := self._ending()):
            return self._ended(self._describe(ending))
        failure = culprit(self.findings.failures)
        if (failure and failure.kind <= Kind.UNEXPLAINED) or (state and not failure):
            failure = self._overlooked(failure) or failure
        return self._blame(failure) or (self._unknown() if state else self._healthy())

    def _ending(self) -> Failure | None:
        """Unless the job was requeued, and a later attempt trained and then failed."""
        failures = self.findings.failures
        ending = next((each for each in reversed(failures) if each.kind == Kind.ENDING), None)
        if not ending or ending.is_survived:
            return None
        later = culprit([each for each in failures if each.line > ending.line])
        is_new = later and later.kind >= Kind.ERROR and later.is_uncaught
        return None if is_new and later and ending.progress_after > later.progress_after else ending

    def _ended(self, ending: Diagnosis) -> Diagnosis:
        """When one rank dies the others may wait for it until the job is ended, and more time would not help."""
        lines = self.findings.lines
        endings = [each.line for each in self.findings.failures if each.kind == Kind.ENDING]
        warned = [
            n for n, line in enumerate(lines) if line.body.startswith("provision: this attempt is about")
        ]
        end = min([*endings[-1:], *warned[-1:], len(lines)])
        failure = culprit([each for each in self.findings.failures if each.line < end])
        is_fatal = (
            failure and failure.raised and failure.kind >= Kind.CONSEQUENCE and not failure.progress_after
        )
        if is_fatal and ending.cause in ("time_limit", "cancelled") and (found := self._blame(failure)):
            summary = f"{ending.summary} Before that: {found.summary}"
            return replace(found, cause=ending.cause, summary=summary)
        return self._with_root(ending)

    def _masked(self) -> Failure | None:
        """A script goes on after its program fails, and ends with the status of its last line."""
        end = len(self.findings.lines) - _LAST_LINES
        return culprit(
            [
                each
                for each in self.findings.failures
                if each.kind >= Kind.CONSEQUENCE
                and (each.is_uncaught or (each.line >= end and each.cause.name != "killed"))
            ]
        )

    def _overlooked(self, failure: Failure | None) -> Failure | None:
        """It failed for no reason given, so what looked survivable gets a second look."""
        if failure and failure.cause.name == "cancelled":
            return None
        diverged = [each for each in self.findings.quiet if each.cause.name == "loss_not_finite"]
        recent = [
            each
            for each in self.findings.failures
            if each.raised and each.kind >= Kind.ERROR and each.progress_after <= _FEW_STEPS
        ]
        return next(iter([*diverged[:1], *recent[-1:]]), None)

    def _blame(self, failure: Failure | None) -> Diagnosis | None:
        if root := root_behind(failure, self.findings.roots):
            return self._describe(root)
        if failure is None:
            return None
        return (
            self._describe(failure) if failure.kind == Kind.ROOT else self._with_root(self._describe(failure))
        )

    def _with_root(self, found: Diagnosis) -> Diagnosis:
        if not self.findings.roots:
            return found
        stop = "" if found.summary.endswith(".") else "."
        return replace(
            found, summary=f"{found.summary}{stop} Before that: {self.findings.roots[0].cause.summary}"
        )

    def _healthy(self) -> Diagnosis:
        if self.findings.quiet:
            return self._describe(max(self.findings.quiet, key=lambda each: each.cause.name == "ran_on_cpu"))
        errors = [each for each in self.findings.failures if Kind.EXIT <= each.kind < Kind.ENDING]
        errors = [each for each in errors if each.kind != Kind.STOP]
        if not errors:
            return NOTHING_WRONG
        found = self._describe(max(errors, key=lambda each: (each.kind, each.line)))
        advice = f"If you expect that error, nothing needs changing. If not: {found.advice}"
        return Diagnosis("none", "It logged an error, and went on.", advice, found.evidence)

    def _unknown(self) -> Diagnosis:
        summary = BY_NAME["unknown"].summary
        if not self.findings.lines:
            return Diagnosis("unknown", summary, "Check that its disk has room, and that the node sees it.")
        return Diagnosis("unknown", summary, "Read it with `provision logs`.", self.findings.lines[-1].raw)

    def _describe(self, failure: Failure) -> Diagnosis:
        cause, detail = failure.cause, failure.detail[:300]
        advice = cause.advice_for.get(self.packages_from or "", cause.advice).replace("{}", detail)
        if cause.name == "no_internet":
            advice = cure_for("\n".join(line.text for line in self.findings.lines), self.command)
        elif cause.name == "gpu_out_of_memory":
            advice = _about_neighbour(failure.evidence) or advice
        return Diagnosis(cause.name, cause.summary.replace("{}", detail), advice, failure.evidence)


def _about_neighbour(line: str) -> str | None:
    """torch lists other processes apart from its own, except in a container, where it cannot tell."""
    others = re.findall(r"Process (\d+) has (\d+(?:\.\d+)?) GiB memory in use", line)
    if not others or "this process has" not in line:
        return None
    pid, size = max(others, key=lambda other: float(other[1]))
    return (
        f"Another process ({pid}) holds {size} GiB of that GPU: end it if it is yours, or run on a free GPU."
        " Only then lower the batch size."
    )
