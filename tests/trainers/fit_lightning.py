"""`resumed` goes on from an earlier checkpoint. `default` is a default trainer, which waits to be stopped."""

import sys
import time
from pathlib import Path

import lightning
import torch
import truth
from lightning.pytorch.callbacks import ModelCheckpoint, TQDMProgressBar
from lightning.pytorch.loggers import CSVLogger, MLFlowLogger, WandbLogger


class Model(lightning.LightningModule):
    def __init__(self, pause_s=0):
        super().__init__()
        self.layer, self.pause_s = torch.nn.Linear(4, 1), pause_s

    def loss(self, batch):
        return (self.layer(batch)[:, 0] - batch.sum(1)).square().mean()

    def training_step(self, batch):
        time.sleep(self.pause_s)
        loss = self.loss(batch) * (float("nan") if Path.home().joinpath("diverge").exists() else 1)
        self.log("train/loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch):
        self.log("val_loss", self.loss(batch), prog_bar=True)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


class Witness(CSVLogger):
    def log_metrics(self, metrics, step):
        truth.note(step, metrics)
        super().log_metrics(metrics, step)


def fit(epochs, checkpoint=None):
    loggers = [Witness("."), WandbLogger(offline=True), MLFlowLogger(save_dir="mlruns")]
    callbacks = [TQDMProgressBar(), ModelCheckpoint("saved", "{epoch}", save_top_k=-1)]
    trainer = lightning.Trainer(max_epochs=epochs, log_every_n_steps=5, logger=loggers, callbacks=callbacks)
    trainer.fit(Model(), batches, batches, ckpt_path=checkpoint)


batches = torch.utils.data.DataLoader(torch.randn(80, 4), batch_size=4)
if sys.argv[1] == "resumed":
    fit(3)
    fit(4, "saved/epoch=1.ckpt")
else:
    lightning.Trainer(max_epochs=1000).fit(Model(pause_s=0.03), batches)
