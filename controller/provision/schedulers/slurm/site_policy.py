"""What one Slurm cluster is known to accept, and learning more after a refusal."""

import posixpath
import re
import shlex
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from provision.config import schema
from provision.core import records
from provision.core.errors import TemporaryError
from provision.core.frozen import frozen
from provision.core.records import Record
from provision.core.ui import UI
from provision.schedulers.slurm.commands import slurm_script
from provision.schedulers.slurm.options import Options, as_words
from provision.schedulers.slurm.refusals import is_about_the_request, refusal_error, sites_words
from provision.schedulers.slurm.site_rules import Rule, SbatchRequest, additions, find_rules, stated_rules
from provision.ssh.remote import Remote
from provision.ssh.script import Output, quote

KEPT_FOR_S = 30 * 86400  # a site may drop a rule, and no refusal would show that
TEST_TIMEOUT_S = 150


@frozen
class Verdict:
    start: int | None = None
    refusal: str | None = None


@dataclass
class SitePolicy:
    remote: Remote
    site: schema.SlurmSection
    ui: UI = field(default_factory=UI)
    path: str | None = None  # where the record is kept on the cluster
    record: Record = field(default_factory=dict)  # changed in place, for every view of the cluster
    accounts: list[str] = field(default_factory=list)  # those that a refused request could have named

    @property
    def learned(self) -> list[Rule]:
        with suppress(KeyError, TypeError):
            if time.time() - self.record["learned_at"] < KEPT_FOR_S:
                return [rule for row in self.record["rules"] if (rule := Rule(*row)).is_valid]
        return []

    def form_of(self, request: SbatchRequest) -> Options:
        return request.under([*self.learned, *stated_rules(self.site)])

    def test(self, options: Options) -> Output:
        body = slurm_script("login_sbatch.sh", "test_only.sh", OPTIONS=as_words(options))
        return self.remote.run(body, TEST_TIMEOUT_S)

    def test_each(self, requests: Sequence[Options]) -> list[Verdict]:
        """In one remote command."""
        words = [shlex.join(as_words(options)) for options in requests]
        body = slurm_script("login_sbatch.sh", "test_each.sh", REQUESTS=words)
        answers = self.remote.run(body, TEST_TIMEOUT_S + 10 * len(words)).each("test") if words else {}
        verdicts = []
        for number in range(len(words)):
            status, _, said = answers.get(str(number), "124").partition("\n")
            if status == "124":
                raise TemporaryError("Slurm does not answer", "run this again later", "scheduler")
            if status != "0" and not is_about_the_request(said):
                raise refusal_error(said, [])
            start = re.search(r"to start at ([0-9]{1,11}) ", said)
            verdicts.append(
                Verdict(int(start[1]) if start else None, None if status == "0" else said or "sbatch failed")
            )
        return verdicts

    def learn(self, request: SbatchRequest, said: str, keep: bool = True) -> bool:
        """After a refusal. Returns whether the request now has another form."""
        if not is_about_the_request(said):
            return False
        refused = self.form_of(request)
        answers = {frozenset(refused.items()): False}

        def accepts(options: Options) -> bool:
            if (key := frozenset(options.items())) not in answers:
                answers[key] = not self.test(options).status
            return answers[key]

        # A rule that is kept must not come from one job's size, so the search starts without that.
        plain = request.without_users_size()
        with self.ui.step("Finding out what this site accepts"):
            if accepts(self.form_of(plain)):
                return False
            for each in [plain, request][: 1 + (_sizes_of(plain) != _sizes_of(request))]:
                if (found := find_rules(each, stated_rules(self.site), self._additions, accepts)) is not None:
                    self._adopt(each, found, said, keep)
                    break
        if "account" in request.options:
            self.accounts = []
        return self.form_of(request) != refused

    def forget(self) -> None:
        if self.record and self.path:
            self.record.clear()
            self.remote.run(f"rm -f {quote(self.path)}")

    @cached_property
    def _additions(self) -> list[Rule]:
        output = self.remote.run(slurm_script("accounts.sh"))
        rules, self.accounts = additions(output.section("accounts"), bool(output.section("qos")))
        return rules

    def _adopt(self, request: SbatchRequest, found: list[Rule], said: str, keep: bool) -> None:
        """What was learned from other kinds of job stays, if it makes no difference to this one."""
        rules = found
        for rule in reversed(self.learned):
            if rule not in rules and request.under([rule, *rules]) == request.under(found):
                rules = [rule, *rules]
        self.record.update(rules=rules, learned_at=time.time())
        if keep and self.path:
            folder, text = posixpath.dirname(self.path), records.encode(self.record)
            self.remote.run(f"make_private {quote(folder)} && write_file {quote(self.path)} {quote(text)}")
        changes = ", ".join(map(str, rules)) or "goes back to its usual request"
        when = "From now on, on this cluster," if keep else "For this cluster"
        self.ui.tell("note", f"The site refused a request: {sites_words(said)}")
        self.ui.tell("note", f"{when} provision {changes}.")


def _sizes_of(request: SbatchRequest) -> set[str]:
    return {*request.options} - {"output", "error", "open-mode", "mail-user", "mail-type"}
