"""Logging in as OpenSSH would: ask what the server accepts, try each method once, and hide what is typed."""

import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial

import paramiko

from provision.core.errors import LoginError
from provision.core.platform import system
from provision.core.ui import UI
from provision.ssh import link
from provision.ssh.identities import Identities, UnlockedKeys
from provision.ssh.ssh_config import Hop

_SWITCHES = {
    "publickey": "pubkeyauthentication",
    "keyboard-interactive": "kbdinteractiveauthentication",
    "password": "passwordauthentication",
}


class Authentication:
    """Stands in for a paramiko AuthStrategy, which cannot follow a key with a second factor."""

    def __init__(self, hop: Hop, environment: Mapping[str, str], ui: UI, unlocked: UnlockedKeys) -> None:
        self._hop, self._environment, self._ui, self._unlocked = hop, environment, ui, unlocked
        self._accepted: Sequence[str] = ()
        self._tried: list[str] = []
        self._unanswered: str | None = None
        self._answered = False

    def authenticate(self, transport: paramiko.Transport) -> None:
        if self._attempt(lambda: transport.auth_none(self._hop.user)) and transport.is_authenticated():
            return
        self._hand_over_if_needed()
        with ExitStack() as opened:
            identities = Identities(self._hop, self._environment, self._ui, self._unlocked, opened)
            self._keys = iter(identities)
            methods = self._preferred_methods()
            while method := next((each for each in methods if each in self._accepted), None):
                self._answered = False
                passed = self._use(method, transport)
                if transport.is_authenticated():
                    return
                # One wrong answer ends it: more tries are how addresses get banned.
                if not transport.is_active() or self._unanswered or (self._answered and not passed):
                    break
                if not passed or method != "publickey":
                    methods.remove(method)
            raise self._refusal(identities)

    def _preferred_methods(self) -> list[str]:
        preferred = (self._hop.option("preferredauthentications") or ",".join(_SWITCHES)).split(",")
        return [each for each in preferred if each in _SWITCHES and self._hop.enabled(_SWITCHES[each])]

    def _hand_over_if_needed(self) -> None:
        if "hostbased" in self._accepted and self._hop.enabled("hostbasedauthentication"):
            raise link.NeedsSystemSsh("the login is host-based")
        offered = any(method.startswith("gssapi") for method in self._accepted)
        if offered and self._hop.enabled("gssapiauthentication") and _may_have_ticket(self._environment):
            raise link.NeedsSystemSsh("the login uses Kerberos")

    def _use(self, method: str, transport: paramiko.Transport) -> bool:
        user = self._hop.user
        if method == "publickey":
            for name, key in self._keys:
                self._tried.append(name)
                if self._attempt(partial(transport.auth_publickey, user, key)):
                    return True
                if not transport.is_active():
                    break
            return False
        if not self._ui.can_ask():
            self._unanswered = "a password or a second factor"
            return False
        if method == "keyboard-interactive":
            return self._attempt(lambda: transport.auth_interactive(user, self._answer))
        password = self._answer("", "", [("Password: ", False)])[0]
        login = partial(transport.auth_password, user, password, fallback=False)
        return not self._unanswered and self._attempt(login)

    def _attempt(self, login: Callable[[], Sequence[str]]) -> bool:
        """Whether the server took this step, be it the last or not."""
        try:
            self._accepted = login()
        except paramiko.BadAuthenticationType as error:
            self._accepted = error.allowed_types
            return False
        except (paramiko.SSHException, EOFError):
            return False
        return True

    def _answer(self, title: str, instructions: str, prompts: list[tuple[str, bool]]) -> list[str]:
        for line in f"{title}\n{instructions}".strip().splitlines():
            self._ui.tell("note", f"({self._hop.user}@{self._hop}) {line}")
        answers = []
        for prompt, _ in prompts:  # a server may ask for an echo; a code is a secret all the same
            answer = self._ui.ask("secret", f"({self._hop.user}@{self._hop}) {prompt}")
            self._unanswered = prompt if answer is None else self._unanswered
            answers.append(answer or "")
            self._answered = True
        return answers

    def _refusal(self, identities: Identities) -> LoginError:
        refused = partial(link.refused, self._hop)
        if identities.expired:
            return refused(f"the certificate {identities.expired[0]} has expired", "get a new one signed")
        if self._answered and not self._unanswered:
            return refused("the password or code was not accepted", "try again with `provision login`")
        if identities.locked:
            hint = "ssh-add it, or run `provision login` in a terminal"
            return refused(f"{identities.locked[0]} needs its passphrase", hint)
        if self._unanswered:
            return link.nobody_to_ask(self._hop, self._unanswered)
        if all(method.startswith("gssapi") for method in self._accepted) and self._accepted:
            hint = "get a ticket with `kinit`, and set `GSSAPIAuthentication yes` in your ssh config"
            return refused("it takes only Kerberos", hint)
        tried = ", ".join(dict.fromkeys(self._tried))
        return refused(f"no key was accepted (tried {tried})" if tried else "there is no key to offer")


def _may_have_ticket(environment: Mapping[str, str]) -> bool:
    try:
        return not system.capture(["klist", "-s"], timeout_s=10, env=environment).returncode
    except (OSError, subprocess.TimeoutExpired):
        return True  # ssh can find out
