"""Two sources' values are one quantity only if chance cannot explain how well they agree."""

import math
import random
from statistics import mean

import pytest

from provision.metrics.curves import curve_of, quantities
from provision.metrics.runs.table import Run
from provision_agent.training.precedence import Precedence
from provision_agent.training.quantities import agree

SEEDS = range(20)


def losses(seed, count=1000):
    chance = random.Random(seed)
    return [0.2 + 2 * math.exp(-step / 200) + chance.gauss(0, 0.05) for step in range(count)]


def accuracies(seed, count=1000):
    chance = random.Random(seed)
    return [
        1 - min(128, round(chance.expovariate(1 / (1 + 400 / (step + 40))))) / 128 for step in range(count)
    ]


@pytest.mark.parametrize("digits", [2, 3, 4, 12])
@pytest.mark.parametrize("batches", [losses, accuracies])
def test_an_epochs_mean_is_never_hidden_behind_its_batches(batches, digits):
    for seed in SEEDS:
        values, precedence = batches(seed), Precedence()
        for start in range(0, 1000, 50):
            epoch = values[start : start + 50]
            precedence.note("tensorboard", ({"score/valid": value} for value in epoch))
            precedence.note("printed", [{"val_score": round(mean(epoch), digits)}])
        assert not precedence.superseded["printed"], seed


@pytest.mark.parametrize(("digits", "every"), [(2, 1), (3, 10), (4, 100), (6, 400)])
def test_rounded_and_thinned_values_are_the_same_quantity(digits, every):
    for seed in SEEDS:
        values = losses(seed)
        printed = [round(value, digits) for value in values[::every]]
        assert agree(values, printed) and agree(printed, values), seed


def test_a_bars_irregular_values_and_one_sources_head_start():
    for seed in SEEDS:
        values = losses(seed)
        shown = [float(f"{values[at]:.3g}") for at in sorted(random.Random(seed).sample(range(1000), 400))]
        assert agree(values[:300], shown) and agree(values, shown[200:]), seed


def test_a_single_result_and_a_constant():
    assert agree([0.91342], [0.91]) and agree([0.001] * 500, [0.001] * 5)
    assert not agree([0.91342], [0.93])


def test_a_runs_step_is_its_trainings_and_not_its_validations():
    rows = [{"step": 500, "loss/train": 0.5}, {"step": 40, "loss/valid": 0.6}]
    records = [
        {"source": "tensorboard", "attempt": 0, "time_ms": at, "values": values, "totals": {}}
        for at, values in enumerate(rows)
    ]
    curves = {name: curve_of(each) for name, each in quantities(records).items()}
    run = Run("job", "lab", "name", "COMPLETED", {}, {}, {}, None, None, 0, 0).with_recorded([], curves)
    assert run.last["step"] == 500
