"""STEPS CRASH_AT REPORT_TO: it goes on from the last checkpoint, if there is one."""

import os
import sys

import torch
import transformers
import truth
from transformers.trainer_utils import get_last_checkpoint

steps, crash_at, report_to = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def forward(self, x, labels):
        return {"loss": torch.nn.functional.mse_loss(self.layer(x), labels)}


class Witness(transformers.TrainerCallback):
    def on_log(self, args, state, control, logs, **_):
        truth.note(state.global_step, logs)

    def on_step_begin(self, args, state, control, **_):
        if state.global_step == crash_at:
            sys.stdout.flush()
            os._exit(3)


data = [{"x": torch.randn(4), "labels": torch.randn(1)} for _ in range(160)]
settings = transformers.TrainingArguments(
    "out",
    max_steps=steps,
    logging_steps=10,
    eval_strategy="steps",
    eval_steps=20,
    save_steps=40,
    use_cpu=not torch.cuda.is_available(),
    report_to=report_to,
)
trainer = transformers.Trainer(
    Model(), settings, train_dataset=data, eval_dataset=data, callbacks=[Witness()]
)
trainer.train(resume_from_checkpoint=get_last_checkpoint("out"))
