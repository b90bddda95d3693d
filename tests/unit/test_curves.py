"""Steps that come again in one attempt: a resumed run does them over, and another fold has its own."""

from provision.metrics.curves import curve_of, quantities


def curves(*rows, source="lightning"):
    records = [
        {"source": source, "attempt": 0, "time_ms": at, "values": values, "totals": {}}
        for at, values in enumerate(rows)
    ]
    return {name: [*curve_of(each).steps] for name, each in quantities(records).items() if name != "step"}


def run(start, end):
    return [*({"step": step, "loss": 0.5} for step in range(start, end + 1, 10))]


def test_a_resumed_run_has_each_step_once():
    assert curves(*run(10, 50), *run(30, 60)) == {"loss": [10, 20, 30, 40, 50, 60]}


def test_folds_that_stop_early_at_different_steps_are_all_kept():
    ends = [20, 30, 40, 30, 20]
    rows = [row for end in ends for row in (*run(10, end), {"step": end, "test_acc": 0.5})]
    assert curves(*rows) == {
        "loss": [step for end in ends for step in range(10, end + 1, 10)],
        "test_acc": ends,
    }


def test_a_printed_count_from_zero_goes_on_without_a_step_twice():
    rows = [{"step": step, "loss": 0.5} for step in (0, 1, 2) * 2]
    assert curves(*rows, source="printed") == {"loss": [0, 1, 2, 3, 4, 5]}
