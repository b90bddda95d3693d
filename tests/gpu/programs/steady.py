"""Keeps the GPU busy until ~/go exists. After the first steps, torch raises if anything waits for the GPU."""

import json
import os
from pathlib import Path

import torch

from provision_agent import log

model = torch.nn.Sequential(*(torch.nn.Linear(4096, 4096) for _ in range(4))).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
batch, losses = torch.randn(4096, 4096, device="cuda"), []
while not Path.home().joinpath("go").exists():
    with torch.autocast("cuda"):
        loss = torch.nn.functional.mse_loss(model(batch), batch)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    torch.cuda.set_sync_debug_mode("error" if len(losses) > 2 else "default")
    log(step=len(losses), loss=loss)
    losses.append(loss.detach())
torch.cuda.set_sync_debug_mode("default")
Path(os.environ["TRUTH"]).write_text(json.dumps(torch.stack(losses).tolist()))
