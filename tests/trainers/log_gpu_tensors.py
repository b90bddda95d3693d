"""`log()` under the real torch, with tensors that pass for a GPU's. It fails if one is waited for."""

import sys

import torch

import provision_agent

waits, is_capturing = [], False
# What needs the driver.
torch.Tensor.pin_memory = lambda tensor: tensor
torch.cuda.is_current_stream_capturing = lambda: is_capturing


class OnGpu:
    is_cuda = True

    def __init__(self, value):
        self._tensor = torch.tensor(value, requires_grad=not torch.is_inference_mode_enabled())
        self.numel = self._tensor.numel

    def detach(self):
        if is_capturing:
            waits.append("a copy inside the graph")
        return self._tensor.detach()

    def item(self):
        waits.append("item()")
        return self._tensor.item()


with torch.inference_mode():  # as Lightning's sanity check is, before any training step
    provision_agent.log(step=0, loss=OnGpu(4.0))
provision_agent.log(step=1, loss=OnGpu(3.0))
is_capturing = True
provision_agent.log(step=2, loss=OnGpu(99.0))
is_capturing = False
with torch.no_grad():
    provision_agent.log(step=3, loss=OnGpu(2.0))
with torch.inference_mode():
    provision_agent.log(step=4, loss=OnGpu(1.0))
sys.exit(", ".join(waits) or 0)
