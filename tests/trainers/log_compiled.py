"""DEVICE BACKEND: `log()` inside a model that is exported, and then compiled."""

import sys

import torch

from provision_agent import log


class Model(torch.nn.Module):
    def forward(self, x, step=0):
        loss = x * 2
        log(step=step, loss=loss)
        return loss + 1


five = torch.full((), 5.0, device=sys.argv[1])
torch.export.export(Model(), (five,))
model = torch.compile(Model(), backend=sys.argv[2])
for step in range(12):
    model(five + step, step)
print("done")
