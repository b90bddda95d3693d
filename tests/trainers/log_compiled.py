"""DEVICE BACKEND: `log()` inside a model that is exported, and then compiled."""

import sys

import torch

from provision_agent import log


class Model(torch.nn.Module):
    def forward(self, x, step=0):
        loss = x * 2
        log(step=step, loss=loss.sum(), batch=x.shape[0])
        return loss + 1


five = torch.full((2,), 2.5, device=sys.argv[1])
for strict in (False, True):
    torch.export.export(Model(), (five,), dynamic_shapes=({0: torch.export.Dim("batch")},), strict=strict)
model = torch.compile(Model(), backend=sys.argv[2])
for step in range(12):
    model(five + step / 2, step)
print("done")
