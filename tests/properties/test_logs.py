"""What programs print: the causes of failures, and training values."""

import json
import math

from hypothesis import example, given
from hypothesis import strategies as st

from provision.jobs.diagnosis.causes import BY_NAME
from provision.jobs.diagnosis.diagnose import diagnose
from provision.jobs.diagnosis.downloads import cure_for
from provision.metrics.results import last_printed
from provision_agent.training.printed.parser import Parser
from provision_agent.training.progress import Progress
from tests.properties.damage import HUGE, as_bytes, damaged
from tests.unit.test_job_outcomes import OOM, OUT_OF_TIME, TRACEBACK
from tests.unit.test_printed import LINES

NEIGHBOUR = f"{OOM}Process 9 has 7.50 GiB memory in use. Including all, this process has 1.00 GiB"
FAILURES = [NEIGHBOUR, OUT_OF_TIME, f"{TRACEBACK}KeyError: 'lr'", "sh: 9: pyton: not found", "loss=nan"]
DOWNLOADS = [
    "load_dataset('a/b', 'c')",
    'from_pretrained("org/m-1")',
    'Downloading: "https://a.example/b.pth" to /c/checkpoints',
    "CIFAR10(root='./data')",
]
NOTATIONS = [
    "step {} loss {!r}",
    "step={} loss={!r}",
    "Step: {:,} | Loss: {!r}",
    "{{'step': {}, 'loss': {!r}}}",
]
CHATTER = st.lists(st.text("abc 019.=%|", max_size=30), max_size=4).map("\n".join)


def steps_in(data):
    parser = Parser()
    return [*parser.feed(data), *parser.finish()]


@given(st.sampled_from(FAILURES), CHATTER, CHATTER, st.sampled_from(["\n", "\r\n"]))
def test_chatter_changes_no_diagnosis(failure, before, after, ending):
    assert diagnose(f"{before}\n{failure}\n{after}".replace("\n", ending)) == diagnose(failure)


@given(damaged(*FAILURES), st.sampled_from([None, "FAILED", "COMPLETED", "TIMEOUT"]))
@example(NEIGHBOUR.replace("7.50", "1.2.3"), None)
def test_any_log_has_a_diagnosis_whose_evidence_is_in_it(log, state):
    found = diagnose(log, state)
    assert found.cause in {*BY_NAME, "none", "unknown"} and (found.evidence or "") in log


@given(damaged(*DOWNLOADS))
def test_no_log_gets_a_command_of_its_own_into_a_cure(log):
    _, _, code = cure_for(log, None).partition('python -c "')
    assert not {*'$`\\"!\n'} & {*code[:-1]} and code.count("'") in (0, 2, 4)


@given(st.integers(0, 10**9), st.floats(), st.sampled_from([*NOTATIONS, None]))
def test_a_printed_loss_reads_back(step, loss, notation):
    line = notation.format(step, loss) if notation else json.dumps({"step": step, "loss": loss})
    (found,) = steps_in(line.encode())
    assert repr(sorted(found.values.items())) == repr([("loss", loss), ("step", float(step))])


@given(damaged(*LINES), st.floats(allow_nan=False, allow_infinity=False))
def test_the_last_value_printed_is_the_result(before, score):
    results = last_printed(f"{before}\n| score: 9\n| score: {score!r}\n")
    assert json.loads(json.dumps(results, allow_nan=False))["score"] == score


@given(st.lists(damaged(*LINES), max_size=3))
@example([f"Epoch 1: 5%|#| 1/{HUGE[:400]} [00:01<00:01, 2it/s, loss=0.5]"])
@example(["step -1/5 loss=0.5"])
@example([f"loss{filler * 1300}!" for filler in ("   ", "5e5", "\u2501")] * 50)
def test_any_lines_give_a_progress_that_can_be_shown(lines):
    progress = Progress()
    for index, step in enumerate(steps_in(as_bytes("\n".join(lines)))):
        assert all(type(value) is float for value in step.values.values())
        assert all(map(math.isfinite, step.totals.values()))
        progress.note(20.0 * index, *step)
        assert 0 <= (progress.fraction or 0) <= 1 and (progress.remaining_s() or 0) >= 0
