"""Lightning's and Hugging Face's own trainers under --requeue, on tiny models."""

import re
import shlex

import pytest

from tests.acceptance.test_env_choices import project
from tests.acceptance.test_job_shapes import warn
from tests.lab.machines import wait_until

pytestmark = pytest.mark.long
# Training crawls until the file `go` exists, so that the test decides when a run can finish.
COMMON = """
import os, pathlib, sys, time, torch
data, first = [{"x": torch.randn(4), "labels": torch.randn(1)} for _ in range(400)], []
def step(number):
    if not first:
        first.append(print(f"attempt {os.environ['PROVISION_RESTARTS']} trains from step {number}"))
    time.sleep(0 if pathlib.Path.home().joinpath("go").exists() else 1)
"""
LIGHTNING = """
import lightning
class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)
    def training_step(self, batch):
        step(self.global_step)
        return torch.nn.functional.mse_loss(self.layer(batch["x"]), batch["labels"])
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)
trainer = lightning.Trainer(accelerator="cpu", max_steps=400, enable_progress_bar=False)
trainer.fit(Model(), torch.utils.data.DataLoader(data))
print("finished at step", trainer.global_step)
"""
HUGGING_FACE = """
import transformers
from transformers.trainer_utils import get_last_checkpoint
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)
    def forward(self, x, labels):
        step(trainer.state.global_step)
        return {"loss": torch.nn.functional.mse_loss(self.layer(x), labels)}
settings = transformers.TrainingArguments(
    "out", max_steps=400, use_cpu=True, disable_tqdm=True, enable_jit_checkpoint="jit" in sys.argv
)
trainer = transformers.Trainer(Model(), settings, train_dataset=data)
trainer.train(resume_from_checkpoint=get_last_checkpoint("out"))
trainer.save_model()
print("finished at step", trainer.state.global_step)
"""


def submit(jobs, *words):
    return jobs.submit("--gpus", "0", "--cpus", "1", "--requeue", "1", "--warn-before", "10m", *words)


def warn_once_it_trains(jobs, job, attempt):
    """Returns the step that it began at."""
    found = wait_until(
        lambda: re.search(rf"attempt {attempt} trains from step (\d+)", jobs.log(job)), "training", 400
    )
    wait_until(lambda: jobs.show(job)["state"] == "RUNNING", "it to run")
    jobs.user.run("sleep 3")
    warn(jobs, job)
    return int(found[1])


def test_lightning_requeues_itself_only_as_often_as_allowed_and_then_finishes(veteran):
    jobs = project(veteran, "thesis", ["lightning"])
    veteran.write("train.py", COMMON + LIGHTNING)
    job = submit(jobs, "--", "python", "train.py")
    assert warn_once_it_trains(jobs, job, 0) == 0 < warn_once_it_trains(jobs, job, 1)
    jobs.until_printed(job, "failed with error code")
    jobs.release("go")
    assert jobs.finish(job)["restarts"] == 1 and "finished at step 400" in jobs.log(job)


@pytest.mark.slow
def test_hugging_face_saves_resumes_and_goes_on_after_a_timeout(veteran):
    jobs = project(veteran, "thesis", ["transformers", "accelerate"])
    veteran.write("train.py", COMMON + HUGGING_FACE)
    job, deaf = (
        submit(jobs, "--warn-signal", "TERM", "--", "python", "train.py", way) for way in ("jit", "plain")
    )
    first, second = (warn_once_it_trains(jobs, job, attempt) for attempt in (0, 1))
    assert first == 0 < second
    assert jobs.finish(job, expect=1)["state"] == "TIMEOUT"
    warn_once_it_trains(jobs, deaf, 0)
    jobs.until_printed(deaf, "no process catches SIGTERM")
    jobs.release("go")
    assert jobs.finish(deaf)["restarts"] == 0

    line = veteran.json("report", job)["submit"]
    again = veteran.json(*shlex.split(line)[1:])["job"]
    wait_until(lambda: "finished at step 400" in jobs.log(again), "the rest of the training", 400)
    assert int(re.search(r"trains from step (\d+)", jobs.output(again))[1]) > second
