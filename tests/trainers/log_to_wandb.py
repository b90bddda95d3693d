"""FIRST LAST: it logs those steps and prints them, and finishes once the file `go` is in its home."""

import os
import random
import sys
import time
from pathlib import Path

import truth
import wandb

run = wandb.init(id=os.environ.get("WANDB_RUN_ID", "same"), resume="allow", config={"rate": 0.1})
for step in range(int(sys.argv[1]), int(sys.argv[2]), 2):
    loss, score = random.random(), float("inf") if step == 4 else step
    other = {"note": "x" * 40_000 * (step == 6), "flag": True, "spread": wandb.Histogram([1, 2, 3])}
    run.log({"train/loss": loss, "val": {"score": score}, **other}, step=step)
    truth.note(step, {"train/loss": loss, "val.score": score})
    print(f"step {step} loss {loss:.4f}", flush=True)
while not Path.home().joinpath("go").exists():
    time.sleep(0.1)
run.finish()
