"""Reading training values from logs."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from provision_agent.training.printed.parser import Parser
from provision_agent.training.progress import Progress, StepCounter

BAR = "\rEpoch 2:  50%|#####     | {}/40 [00:03<00:03,  6.10it/s, loss={}, v_num=7]"
LINES = {
    "[3,   500] loss: 1.25": {"epoch": 3, "step_in_epoch": 500, "loss": 1.25},
    "Train Epoch: 4 [128/5000 (3%)]\tLoss: 0.5": {"epoch": 4, "loss": 0.5},
    "Test set: Average loss: 0.25, Accuracy: 450/500 (90%)": {"test_loss": 0.25, "test_accuracy": 0.9},
    "loss: 2.25  [   64/60000]": {"loss": 2.25},
    "Epoch: [1][ 10/500]\tLoss 6.5e+00 (7.0e+00)\tAcc@1   3.12 (  0.10)": {
        "epoch": 1, "step_in_epoch": 10, "loss": 6.5, "acc@1": 3.12,
    },
    "| epoch   1 |   200/ 900 batches | lr 20.00 | loss  7.5 | ppl  1808.04": {
        "epoch": 1, "step_in_epoch": 200, "lr": 20, "loss": 7.5, "ppl": 1808.04,
    },
    BAR.format(20, "3e-4"): {"epoch": 2, "step": 100, "step_in_epoch": 20, "loss": 3e-4},
    "{'loss': '0.5', 'grad_norm': 'inf', 'epoch': '0.25'}": {"loss": 0.5, "grad_norm": math.inf, "epoch": 0.25},
    "\x1b[1m 7/90\x1b[0m ━━━━ 3s 2ms/step - accuracy: 0.75 - val_loss: 0.5\b\b\b": {
        "step": 7, "step_in_epoch": 7, "accuracy": 0.75, "val_loss": 0.5,
    },
    "iter 10: loss 3.5, time 45.25ms, mfu 12.5%": {"step": 10, "loss": 3.5, "time": 45.25, "mfu": 12.5},
    "step 250: train loss 2.5, val loss 2.75": {"step": 250, "train_loss": 2.5, "val_loss": 2.75},
    "01-02 12:30:01,123 INFO step=1,200 train/loss=tensor(0.5, device='cuda:0')": {"step": 1200, "train/loss": 0.5},
    "10:00:00,123 - INFO - Validation: loss=0.5 acc=0.75": {"val_loss": 0.5, "val_acc": 0.75},
    "Epoch(val) [1][625/625] loss: 0.5": {"epoch": 1, "val_loss": 0.5},
    "\rEpoch 1 [Val]:  50%|#| 2/4 [00:01<00:01, 2it/s, loss=0.5]": {"epoch": 1, "val_loss": 0.5},
    "Train: 3 [  50/1251 (  4%)]  Loss: 6.5 (6.9)": {"epoch": 3, "step_in_epoch": 50, "loss": 6.5},
    "Iter(train) [   50/80000]  loss: 0.5": {"step": 50, "loss": 0.5},
    "Epoch 0/9 ━━━━╸━━━━ 422/938 0:00:04 v_num: 0.000 loss: 0.5": {"epoch": 0, "step_in_epoch": 422, "loss": 0.5},
    "I1225 10:00:00.1 1234 train.py:55] | __main__:train:42 - step 10 loss=0.5": {"step": 10, "loss": 0.5},
    "Epoch 1 of 10 - loss (train): 0.5 - loss (val): 0.75": {"epoch": 1, "train_loss": 0.5, "val_loss": 0.75},
    "Epoch 1 finished in 12.3s, loss 0.5": {"epoch": 1, "loss": 0.5},
    '{"Epoch": 1, "Step": 5, "Loss": 0.5}': {"epoch": 1, "step": 5, "Loss": 0.5},
    '{"phase": "test", "step": 3, "loss": 0.5}': {"step": 3, "test_loss": 0.5},
    "[10]\ttraining's l1_loss: 0.25\tvalid_1's l1_loss: 0.5": {
        "step": 10, "training_l1_loss": 0.25, "valid_1_l1_loss": 0.5,
    },
    "step 3 loss 0.5 avg loss 0.75 | loss: 1.5": {"step": 3, "loss": 0.5, "avg_loss": 0.75, "loss_2": 1.5},
    "DEV : loss 0.25": {"dev_loss": 0.25},
    "I0101 10:00:00.1 77 solver.cpp:218] Iteration 90, loss = 0.25": {"step": 90, "loss": 0.25},
    "(trainer:732) INFO: 2epoch:train:1-100batch: loss=1.5": {"epoch": 2, "step_in_epoch": 100, "loss": 1.5},
    "\r 10%|#| 10/100 [00:01<00:09, train/loss=2.5, step_timing in s=0.5]": {
        "step": 10, "train/loss": 2.5, "step_timing_s": 0.5,
    },
    "Epoch[1] Iter[100] Loss: 0.5": {"epoch": 1, "step": 100, "loss": 0.5},
    "I0101 10:00:00.1 77 writer.py:48] [100] train_loss=1.25": {"step": 100, "train_loss": 1.25},
    "Epoch: 008, Train Loss: 1.5, Val: 0.75": {"epoch": 8, "train_loss": 1.5, "val": 0.75},
    "Ep 11 | loss train: 1.5, val: 1.75": {"epoch": 11, "loss_train": 1.5, "loss_val": 1.75},
    "Train/Val Loss: 0.25/0.5": {"train_loss": 0.25, "val_loss": 0.5},
    "acc (train/test) = 0.75/0.5": {"train_acc": 0.75, "test_acc": 0.5},
    "loss 0.25 (train) 0.5 (val)": {"train_loss": 0.25, "val_loss": 0.5},
    "step 4 PSNR: 31.5dB": {"step": 4, "psnr": 31.5},
    "alpha=0.5 beta=-2": {"alpha": 0.5, "beta": -2},
    '{"step": 3, "val": {"f1": 0.5}, "note": "x", "done": true}': {"step": 3, "val/f1": 0.5},
    " iteration  20/  900 | elapsed time per iteration (ms): 71.5 | lm loss: 7.5E+00 | number of nan iterations: 0 |": {
        "step": 20, "elapsed_time_per_iteration_ms": 71.5, "lm_loss": 7.5, "num_nan_iterations": 0,
    },
    " validation loss at iteration 500 | lm loss value: 3.5E+00 | lm loss PPL: 3.3E+01 |": {
        "step": 500, "val_lm_loss": 3.5, "val_lm_loss_ppl": 33,
    },
    "policy loss -0.25 value loss 1.5, Mean entropy loss: 0.75": {
        "policy_loss": -0.25, "value_loss": 1.5, "entropy_loss": 0.75,
    },
    "[Epoch 1/9] [Batch 5/80] [D loss: 0.5] [G loss: 1.5]": {
        "epoch": 1, "step_in_epoch": 5, "d_loss": 0.5, "g_loss": 1.5,
    },
    "Test: [ 9/9]  Loss: 0.25 (1.5)  Acc@1: 99.5 ( 53.5)": {"test_loss": 1.5, "test_acc@1": 53.5},
    "Test (EMA): [ 9/9]  Loss: 0.25 (1.25)": {"test_ema_loss": 1.25},
    " *   Acc@1 53.25 Acc@5 80.5": {"test_acc@1": 53.25, "test_acc@5": 80.5},
    "Top-1 accuracy: 70.5%, top 5 accuracy: 90.5%": {"top1_accuracy": 70.5, "top5_accuracy": 90.5},
    "epoch 2 | train loss 0.5 acc 0.75 | val loss 1.5 acc 0.25 | lr 0.1": {
        "epoch": 2, "train_loss": 0.5, "acc": 0.75, "val_loss": 1.5, "val_acc": 0.25, "lr": 0.1,
    },
    "Accuracy of the network on the 500 test images: 54.5 %": {"test_accuracy": 54.5},
    "INFO | train_inner | epoch 002:  50 / 90 loss=4.5, num_updates=140": {"epoch": 2, "loss": 4.5, "step": 140},
    "\x1b[36m(Actor pid=77, ip=10.0.0.2)\x1b[0m step:4 - critic/vf_loss:0.5": {"step": 4, "critic/vf_loss": 0.5},
    " 3: [rank3]: pid: 77 | step 4 | loss 0.5 | eta: 1 day, 2:03:04": {"step": 4, "loss": 0.5},
    "03/14 10:00:00 - mmengine - INFO - Epoch(train) [2][ 50/100]  eta: 0:10:00  loss: 0.5": {
        "epoch": 2, "step_in_epoch": 50, "loss": 0.5,
    },
    "[03/14 10:00:00 d2.utils.events]:  eta: 0:10:00  iter: 19  total_loss: 2.5": {"step": 19, "total_loss": 2.5},
    "step 5 | time per step: 0.5 | best epoch: 2 | loss -> 1.5": {
        "step": 5, "time_per_step": 0.5, "best_epoch": 2, "loss": 1.5,
    },
    "\u8bad\u7ec3 Epoch\uff1a3\uff0cLoss\uff1a0.5\uff0cacc\uff1d0.75": {"epoch": 3, "loss": 0.5, "acc": 0.75},
    "epoch: 1 step: 10, loss is 2.5": {"epoch": 1, "step": 10, "loss": 2.5},
    "[7]\ttrain-rmse:0.5\teval-rmse:0.75": {"step": 7, "train-rmse": 0.5, "eval-rmse": 0.75},
    "2026-03-14 10:00:00 INFO Running loss: 0.5": {"loss": 0.5},
}  # fmt: skip
PROSE = """\
Downloading 3 files to /data, port: 8080
The loss of 2.5 GB was a surprise, and the accuracy 0.5 is not to be trusted
Python version: 3.10, torch: 2.7.1, seed=42
Namespace(lr=0.1, loss_scale=2.0, epochs=10)
    loss = 0.0
RuntimeError: CUDA error: 2
Step 1: install the package. Step 2: wait 5 minutes
label_smoothing: 0.1
loss_weight: 0.5
CUDA_VERSION=12.1
learning_rate=5e-05,
  "z_loss": 0.0001,
  aux_loss: 0.4
{'lr': 0.001, 'batch': 32, 'epochs': 10, 'seed': 1}
Resuming from epoch 5, seed: 42
ValueError: loss: nan
100%|#####| 9912422/9912422 [00:00<00:00, 44000000.12it/s]
model.bin: 100%|#####| 440M/440M [00:04<00:00, 98.2MB/s]
Loading checkpoint shards: 100%|#####| 2/2 [00:04<00:00,  2.10s/it]
slurmstepd: error: *** JOB 12 ON gpu1 CANCELLED AT 2026-01-02T03:04:05 ***
{"batch_size": 32, "name": "x"}
Filesystem   Quota   Used   Files
/home        12      3.5    900
| quota     | 12  |
| precision | 16  |
Quota 12 of 50 GB, pid=77, date: 20260314
"""


def parse(data, patterns=(), piece=1 << 20):
    parser = Parser(patterns)
    steps = [
        step for start in range(0, len(data), piece) for step in parser.feed(data[start : start + piece])
    ]
    return [*steps, *parser.finish()]


@pytest.mark.parametrize(("line", "values"), LINES.items(), ids=range(len(LINES)))
def test_each_style(line, values):
    assert [step.values for step in parse(line.encode())] == [values]


def test_prose_yields_nothing():
    assert parse(PROSE.encode()) == []


def test_a_bar_counts_once_and_never_when_cut_short():
    log = BAR.format(1, 0.5) * 2 + BAR.format(2, 0.25) + BAR.format(3, 0.125)[:-12]
    assert [step.values["loss"] for step in parse(log.encode())] == [0.5, 0.25]


def test_a_pattern_and_the_command(cli, write):
    log = write("log", "cost of pass 3 was 1.5\r\nloss: nan\r\n".encode("utf-16"))
    series = cli(
        "metrics", "parse", log, "--pattern", r"pass (?P<step>\d+) was (?P<cost>\S+)", "--json"
    ).json["series"]
    assert series == {"step": [3], "cost": [1.5], "loss": ["nan"]}
    assert "names no value" in cli("metrics", "parse", log, "--pattern", r"(\d+)", expect=2).error()


@given(
    st.lists(st.one_of(st.sampled_from([*LINES]).map(str.encode), st.binary(max_size=30)), max_size=6),
    st.integers(1, 50),
)
def test_how_a_log_is_cut_into_reads_changes_nothing(lines, piece):
    data = b"\n".join(lines)
    assert repr(parse(data, piece=piece)) == repr(parse(data))


@pytest.mark.parametrize(
    ("line", "remaining"),
    [
        ("step {0}/100 loss=1.0\n", 80),
        ("\r {0}%|#| {0}/100 [00:01<00:02, 1it/s]", 80),
        ("\r {0}%|#| {0}/100 [00:01<00:02, 1it/s]\n\r 1%|#| 5/500 [00:01<00:02, 1it/s]", 80),
        ("Epoch [1/2], Step [{0}/100], Loss: 0.5\n", 180),
        ("Epoch 1/2\n{0}/100 ━━ 1s 1s/step - loss: 1.0\n", 180),
        (
            "\rEpoch 1: {0}%|#| {0}/100 [00:01<00:02, 1it/s, loss=1]",
            None,
        ),  # of how many epochs, it does not say
    ],
)
def test_pace_and_time_remaining(line, remaining):
    progress, parser = Progress(), Parser()
    for second in range(1, 21):
        for step in [*parser.feed(line.format(second).encode()), *parser.pause(), *parser.pause()]:
            progress.note(second, *step)
    assert progress.rate(20) == 1 and progress.remaining_s() == (remaining and pytest.approx(remaining))
    assert progress.rate(200) < 0.1


def test_a_lone_pair_counts_once_it_comes_again():
    assert [step.values for step in parse(b"score=0.5\ndropout=0.1\nscore=0.25\n")] == [
        {"score": 0.5},
        {"score": 0.25},
    ]


@pytest.mark.parametrize(
    ("line", "has_diverged"),
    [
        ("train_loss=0.5 min_loss=inf", False),
        ("train_loss=0.5 kl_loss=nan", False),
        ("retrieval_loss=nan", True),
    ],
)
def test_only_the_main_loss_can_diverge(line, has_diverged):
    progress = Progress()
    for step in parse(f"step 1 {line}\n".encode() * 9):
        progress.note(1, *step)
    assert progress.has_diverged(100) == has_diverged


def test_a_second_counter_invents_no_steps():
    counter, steps = StepCounter(is_printed=False), []
    for step in (100, 200, 1, 300):
        counter.note({"step": step}, {})
        steps.append(counter.step)
    assert steps == [100, 200, 1, 300]


def test_one_stray_nan_is_no_divergence():
    progress = Progress()
    for second, loss in enumerate([1, math.nan, 1]):
        progress.note(second, {"loss": loss}, {})
    assert not progress.has_diverged(100)
    progress.note(3, {"loss": 0, "grad_norm": math.nan}, {})
    assert not progress.has_diverged(4) and progress.has_diverged(100)
