"""Input that is nearly right, which gets further into a parser than noise does."""

import re

from hypothesis import strategies as st

from provision.core.errors import ProvisionError
from provision.ssh.script import Output

SQUARED = "\N{SUPERSCRIPT TWO}"  # a digit to `isdigit`, but not to `int`
HUGE = "9" * 5000  # more digits than `int` takes, and infinite as a float
_NUMBERS = ["", "0", "-1", "1.2.3", "1e999", "nan", SQUARED, "\N{ARABIC-INDIC DIGIT THREE}", "9" * 400, HUGE]
_MARKS = [
    *"\0\t\n\r \x85\u2028\ufeff\u017f\ud800\\'\"()[]{}<>*&!|%#@~^=:;,./-+$?",
    "null",
    "[]",
    "{}",
    "~nobody-0/",
]


@st.composite
def _edited(draw, samples):
    words = re.findall(r"\d+|[^\W\d]+|.", draw(st.sampled_from(samples)), re.DOTALL)
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(words) - 1))
        odd = draw(st.sampled_from(_NUMBERS if words[at].isdigit() else _MARKS))
        words[at] = draw(st.sampled_from([odd, odd + words[at], words[at] + odd, words[at][:20] * 300, ""]))
    return "".join(words)


def damaged(*samples):
    """One of the samples with a few words changed or, now and then, any text at all."""
    return st.one_of(_edited(samples), _edited(samples), _edited(samples), st.text())


def output(**sections):
    return Output(0, tuple(sections.items()), "")


def as_bytes(text):
    return text.encode(errors="surrogatepass")


def value_or_refusal(parse, *arguments):
    """None for a refusal that a user can act on. Any other exception fails the test."""
    try:
        return parse(*arguments)
    except ProvisionError as refusal:
        assert refusal.cause and refusal.hint
        return None


def is_count(value):
    return type(value) is int and 0 <= value < 1 << 80
