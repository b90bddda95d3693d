"""Values that take more than one line to read: tables, headings, and what stands around a bar."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from provision.metrics.results import last_printed
from provision_agent.training.printed.parser import Parser
from provision_agent.training.progress import Progress, StepCounter
from tests.unit.test_printed import parse

UP = "\x1b[A"


def bar(done, total, title="", added=""):
    return f"\r{title}{100 * done // total:3}%|##  | {done}/{total} [00:01<00:02,  9.50it/s{added}]"


def written(line, done, total):
    """As `tqdm.write` does it."""
    return f"\r{' ' * 40}\r{line}\n{bar(done, total)}"


def evaluated(loss, done, total, batches):
    inner = "".join(f"\n{bar(batch, batches)}{UP}" for batch in (0, batches // 2))
    cleared = f"\r{' ' * 40}\r\n\r{' ' * 30}\r{UP}"
    return f"{inner}{cleared}{{'eval_loss': '{loss}'}}\n{bar(done, total)}\n{bar(batches, batches)}{UP}"


def keras(done, values, ending="\n"):
    return (
        f"\r\x1b[1m{done}/4\x1b[0m \x1b[32m\u2501\u2501\x1b[0m \x1b[1m0s\x1b[0m 2ms/step - {values}{ending}"
    )


def named_rows(reward, steps):
    rows = ["rollout/ | ", f"   ep_rew_mean | {reward}", "time/ | ", f"   total_timesteps | {steps}"]
    return "".join(["-----\n", *(f"| {row} |\n" for row in rows), "-----\n"])


def detection(epoch, loss, score):
    return (
        "      Epoch    GPU_mem   box_loss  Instances\n"
        f"\r\x1b[K        {epoch}/9      2.50G      {loss}         17: 100% \u2501\u2501\u2501 60/60 2.5it/s 24.0s\n"
        f"      Class     Images      Box(P          R     mAP50)     Mask(P          R     mAP50): {bar(3, 3)[1:]}\n"
        f"        all         90       0.75        0.5       {score}        0.25          1      0.125\n"
        "        cat         40       0.99       0.99       0.99        0.99       0.99       0.99\n"
    )


def precision(overlap, area, value):
    return f" Average Precision  (AP) @[ IoU={overlap:9} | area={area:>6} | maxDets=100 ] = {value}\n"


RUBBED_OUT = "\b" * 30
LOGS = {
    "lines written under a bar": (
        bar(0, 30) + bar(8, 30) + written("{'loss': '2.5', 'epoch': '1'}", 10, 30) + evaluated(1.5, 10, 30, 30)
        + bar(25, 30) + written("{'loss': '0.5', 'epoch': '3'}", 30, 30) + evaluated(0.75, 30, 30, 30)
        + "\n" + bar(0, 4) + bar(4, 4) + "\n{'test_loss': '0.25'}\n",
        {"loss": [(10, 2.5), (30, 0.5)], "eval_loss": [(10, 1.5), (30, 0.75)], "test_loss": [(30, 0.25)]},
    ),
    "a line printed over a bar": (
        bar(3, 9) + "loss: 0.5\n" + bar(6, 9) + "loss: 0.25\n", {"loss": [(3, 0.5), (6, 0.25)]},
    ),
    "lightning, resumed": (
        bar(0, 50, "Epoch 5: ") + bar(1, 50, "Epoch 5: ", ", v_num=1, train/loss=0.5")
        + bar(50, 50, "Epoch 5: ", ", v_num=1, train/loss=0.5") + bar(50, 50, "Epoch 5: ", ", v_num=1, train/loss=0.25")
        + bar(0, 50, "Epoch 5: ", ", v_num=1, train/loss=0.25")
        + bar(3, 50, "Epoch 6: ", ", v_num=1, train/loss=0.125"),
        {"train/loss": [(251, 0.5), (300, 0.25), (303, 0.125)]},
    ),
    "keras, resumed and then evaluated": (
        "Epoch 3/3\n" + keras(1, "loss: 2.5", RUBBED_OUT) + keras(4, "loss: 1.75", RUBBED_OUT)
        + keras(4, "loss: 1.5") + keras(1, "loss: 9.5", RUBBED_OUT) + keras(4, "loss: 0.5"),
        {"loss": [(9, 2.5), (12, 1.5)], "eval_loss": [(12, 0.5)]},
    ),
    "a heading": (
        "   Learning iteration 7/90\n\n   Mean value loss: 1.5\n   Mean reward: -2.5\n",
        {"value_loss": [(7, 1.5)], "reward": [(7, -2.5)]},
    ),
    "counters in brackets": (
        "INFO [step=10/900,epoch=0]\n    train/loss=2.5\n[step=20/900]:\n\t Train time/epoch: 0\n    train/loss=1.5\n",
        {"train/loss": [(10, 2.5), (20, 1.5)]},
    ),
    "a split as a title": (
        "step 5 loss: 2.5\nTest Error: \n Accuracy: 44.5%, Avg loss: 2.25 \n\nloss: 1.5\n"
        "=== Validation ===\nloss: 0.75\nloss: 1.25\nValidation:\n  loss: 0.5\n  f1: 0.25\nsaved\n  acc: 0.5\n",
        {"loss": [(5, 2.5), (5, 1.5), (5, 1.25)], "test_loss": [(5, 2.25)], "val_loss": [(5, 0.75), (5, 0.5)],
         "val_f1": [(5, 0.25)], "acc": [(5, 0.5)]},
    ),
    "a split as a key of the settings": (
        "eval:\n  iou: 0.75\nloss: 0.5\n", {"loss": [(None, 0.5)], "eval_iou": [], "iou": []},
    ),
    "a list of results": (
        "***** eval metrics *****\n  epoch     =   3.0\n  eval_loss =  0.25\ndone\n  eval_loss = 0.5\n",
        {"eval_loss": [(None, 0.25)]},
    ),
    "boxes and masks": (
        "IoU metric: bbox\n" + precision("0.50:0.95", "all", 0.375) + precision("0.50", "all", 0.625)
        + precision("0.50:0.95", "small", 0.125) + "IoU metric: segm\n" + precision("0.50:0.95", "all", 0.25),
        {"bbox_ap": [(None, 0.375)], "bbox_ap50": [(None, 0.625)], "segm_ap": [(None, 0.25)], "iou": []},
    ),
    "columns of one letter": (
        "E    #    LOSS NER  SCORE \n---  ---  --------  -----\n  0    0  45.50  0.00\n  1  200  15.25  0.75\n",
        {"loss_ner": [(0, 45.5), (200, 15.25)]},
    ),
    "a name and a number on each row": (
        named_rows(-90, 512) + named_rows(-45.5, 1024), {"rollout/ep_rew_mean": [(512, -90), (1024, -45.5)]},
    ),
    "a box": (
        "\u2503 Test metric \u2503 DataLoader 0 \u2503\n"
        "\u2502   test_acc  \u2502    0.875     \u2502\n\u2514\u2500\u2518\n",
        {"test_acc": [(None, 0.875)]},
    ),
    "columns in a bar's title": (
        detection(1, 1.5, 0.375) + detection(2, 1.25, 0.625),
        {"box_loss": [(60, 1.5), (60, 1.25)], "map50": [(60, 0.375), (60, 0.625)], "mask_p": [(60, 0.25)] * 2,
         "mask_r": [(60, 1)] * 2},
    ),
    "columns": (
        "step   train_loss  time \n-----  ----------  ----\n10     0.5   00:05\nsaved 3 files\n20     0.25  00:05\n",
        {"train_loss": [(10, 0.5), (20, 0.25)]},
    ),
    "cells that are empty": (
        "  step    loss    cp    val_acc\n------  ------  ----  ---------\n     1    0.75     +       0.25\n"
        "     2    0.50             0.75\n     3    0.25     +\n",
        {"loss": [(1, 0.75), (2, 0.5), (3, 0.25)], "val_acc": [(1, 0.25), (2, 0.75)], "cp": []},
    ),
    "settings and news of a checkpoint": (
        "trainer: amp=False, cfg=None, iou=0.75, dnn=False, half=True, lr=0.5\n"
        "Better model found at epoch 2 with valid_loss value: 0.25.\nwandb: Run summary:\nwandb: valid_loss 0.25\n",
        {"iou": [], "valid_loss": []},
    ),
    "commas": ("step,loss\n1,0.5\n2,0.25\n", {"loss": [(1, 0.5), (2, 0.25)]}),
}  # fmt: skip


@pytest.mark.parametrize(("log", "curves"), LOGS.values(), ids=LOGS)
def test_each_value_is_at_its_step(log, curves):
    counter, found = StepCounter(), {name: [] for name in curves}
    for step in parse(log.encode()):
        counter.note(*step)
        for name in curves.keys() & step.values:
            found[name].append((counter.step, step.values[name]))
    assert found == curves


@given(st.lists(st.sampled_from([log for log, _ in LOGS.values()]), max_size=3), st.integers(1, 90))
def test_how_they_are_cut_into_reads_changes_nothing(logs, piece):
    data = "\n".join(logs).encode()
    assert parse(data, piece=piece) == parse(data)


def test_a_bar_that_stands_still_is_read_with_the_line_under_it():
    parser = Parser()
    early = [*parser.feed((bar(8, 30) + written("loss: 0.5", 10, 30)).encode()), *parser.pause()]
    assert [step.values for step in early] == [{"step": 8}]
    assert [step.values for step in parser.pause()] == [{"loss": 0.5, "step": 10}, {"step": 10}]
    assert parser.pause() == [*parser.finish()] == []


def test_a_line_does_not_wait_for_a_bar_that_has_gone():
    parser = Parser()
    assert len([*parser.feed(f"{bar(9, 9)}\r     \rloss: 0.5\n".encode()), *parser.pause()]) == 1
    assert [step.values for step in parser.pause()] == [{"loss": 0.5}]


def test_whole_epochs_under_a_bar_keep_its_progress():
    progress = Progress()
    log = "".join(bar(n, 40) + written(f"{{'loss': 0.5, 'epoch': {n // 10}.0}}", n, 40) for n in (10, 20))
    for second, step in enumerate(parse(log.encode())):
        progress.note(second, *step)
    assert progress.fraction == 0.5


def test_a_banner_is_no_result():
    assert last_printed("Quota: 12\nUsed: 3.5 GB\npid=77 job_id=5\nscore: 3\n") == {"score": 3}


@pytest.mark.parametrize("as_json", [False, True])
def test_a_line_with_a_value_for_each_of_hundreds_of_classes(as_json):
    values = {"step": 7, "loss": 0.25} | {f"accuracy_of_the_class_{n}": n / 1000 for n in range(1, 400)}
    line = json.dumps(values) if as_json else " | ".join(f"{name}: {value}" for name, value in values.items())
    assert [step.values for step in Parser().feed(f"{line}\n".encode())] == [values]
