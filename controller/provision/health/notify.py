"""Sending a journal's messages, through Apprise. Each address gets each once; one that fails is tried again."""

import logging
import time
from contextlib import suppress

from filelock import FileLock, Timeout

from provision.core.errors import UsageError
from provision.core.fingerprint import fingerprint
from provision.core.platform import system
from provision.core.records import Record
from provision.health.journal import Journal

GIVE_UP_S = 86400
DESKTOP, NOBODY = "desktop", "none"
# notify-send reads backslash escapes, and then markup.
_LOOKALIKES = str.maketrans({"<": "\u2039", ">": "\u203a", "@": "@\u200b", "\\": "\u29f5"})

logging.getLogger("apprise").addHandler(logging.NullHandler())


def deliver(journal: Journal, addresses: list[str]) -> list[str]:
    """Returns the addresses that failed, without their secrets."""
    failed: list[str] = []
    with suppress(Timeout), FileLock(journal.path.with_suffix(".telling"), timeout=0):
        for message in journal.read()["outbox"]:
            for address in addresses:
                if fingerprint(address) in message["sent_to"] or address in failed:
                    continue
                if send(address, message):
                    message["sent_to"].append(fingerprint(address))
                    _keep(journal, message)
                else:
                    failed.append(address)
            is_sent = {*map(fingerprint, addresses)} <= {*message["sent_to"]}
            if is_sent or time.time() - message["time"] > GIVE_UP_S:
                _keep(journal, message, is_done=True)
    return [*map(shown, failed)]


def send(address: str, message: Record) -> bool:
    title, body = _as_text(message["title"]), _as_text(message["body"])
    if address in (DESKTOP, NOBODY):
        if address == DESKTOP:
            system.notify(f"{title}. {body}")
        return True
    import apprise  # it takes a second to load, and most users have no address

    service = apprise.Apprise(address)
    return bool(service.notify(body, title, message["kind"], body_format=apprise.NotifyFormat.TEXT))


def check_addresses(addresses: list[str]) -> None:
    for address in set(addresses) - {DESKTOP, NOBODY}:
        import apprise

        if not apprise.Apprise().add(address):
            cause = f"notify: Apprise cannot use the address {shown(address)}"
            raise UsageError(cause, "write a webhook as jsons://host/path, or json:// for HTTP")


def shown(address: str) -> str:
    return address.partition("://")[0][:20] + "://..." * ("://" in address)


def _as_text(text: str) -> str:
    """A job's words must not become a link or a mention."""
    plain = "".join(each if each.isprintable() else " " for each in text[:1000])
    return plain.translate(_LOOKALIKES).replace("://", ":\u200b//").replace("](", "]\u200b(")


def _keep(journal: Journal, message: Record, is_done: bool = False) -> None:
    with journal.changing() as state:
        same = [(each["id"], each["title"]) == (message["id"], message["title"]) for each in state["outbox"]]
        kept = (message if is_same else each for each, is_same in zip(state["outbox"], same, strict=True))
        state["outbox"] = [each for each in kept if each is not message or not is_done]
