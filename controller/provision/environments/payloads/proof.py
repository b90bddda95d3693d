"""Proves a torch build on one device: `proof.py cpu` or `proof.py cuda`. It downloads nothing.

torch.cuda.is_available() is true for builds that cannot run a single kernel, so each library is made to work,
and its answer is compared with one computed another way.
"""

from __future__ import annotations

import gc
import importlib
import json
import math
import os
import sys
import traceback
import warnings
from pathlib import Path
from typing import Any, Callable

TOLERANCE = 0.02  # TF32 keeps ten bits
STEPS = 60


def expect_close(got: Any, wanted: Any) -> None:
    error = float((got.cpu().double() - wanted).abs().max() / wanted.abs().max())
    if not error < TOLERANCE:
        raise ArithmeticError(f"the result is off by {error:.1%}")


def matmul(torch: Any, device: str) -> None:
    left, right = torch.randn(4, 64, 64), torch.randn(4, 64, 64)
    wanted = (left.double().unsqueeze(3) * right.double().unsqueeze(1)).sum(2)
    expect_close(torch.matmul(left.to(device), right.to(device)), wanted)


def convolution(torch: Any, device: str) -> None:
    image, kernel = torch.randn(2, 8, 16, 16), torch.randn(1, 8, 3, 3)
    patches = image.double().unfold(2, 3, 1).unfold(3, 3, 1)
    wanted = (patches * kernel.double().view(1, 8, 1, 1, 3, 3)).sum(5).sum(4).sum(1, keepdim=True)
    expect_close(torch.nn.functional.conv2d(image.to(device), kernel.to(device)), wanted)


def fft(torch: Any, device: str) -> None:
    size, frequency = 256, 5
    wave = torch.cos(torch.arange(size).float() * (2 * math.pi * frequency / size)).to(device)
    if hasattr(torch, "rfft"):  # before 1.8
        spectrum = torch.rfft(wave, 1).pow(2).sum(1).sqrt()
    else:
        spectrum = importlib.import_module("torch.fft").rfft(wave).abs()
    wanted = torch.zeros(size // 2 + 1).double()
    wanted[frequency] = size / 2
    expect_close(spectrum, wanted)


def train(torch: Any, device: str, log: Callable[..., None]) -> list[float]:
    """Teaches a small network which quarter of a noisy image is bright."""
    nn = torch.nn
    features, classify = (
        nn.Sequential(nn.Conv2d(1, 8, 3), nn.ReLU()).to(device),
        nn.Linear(8 * 36, 4).to(device),
    )
    optimizer = torch.optim.SGD([*features.parameters(), *classify.parameters()], lr=0.02, momentum=0.9)
    quarters = torch.eye(4).view(4, 2, 1, 2, 1).expand(4, 2, 4, 2, 4).contiguous().view(4, 1, 8, 8)
    losses = []
    for step in range(STEPS):
        labels = torch.randint(4, (64,)).long()
        images = (quarters[labels] + torch.randn(64, 1, 8, 8)).to(device)
        loss = nn.functional.cross_entropy(classify(features(images).view(64, -1)), labels.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        log(step=step, loss=losses[-1])
    return losses


def prove(device: str, result: dict[str, Any]) -> None:
    import provision_agent

    result["check"] = "import"
    import torch

    torch.manual_seed(0)
    torch.set_num_threads(1)
    if device == "cuda":
        result["check"] = "driver"
        torch.cuda.init()
        result["gpu"] = torch.cuda.get_device_name(0)
    for check in (matmul, convolution, fft):
        result["check"] = check.__name__
        check(torch, device)
        print(check.__name__, "is right")
    result["check"] = "training"
    losses = train(torch, device, provision_agent.log)
    first, last = sum(losses[:5]) / 5, sum(losses[-5:]) / 5
    print(f"loss: {first:.3f} at first, {last:.3f} at last")
    if not last < first / 2:
        raise ArithmeticError(f"the loss did not fall: {first:.3f}, then {last:.3f}")
    result.update(first_loss=first, last_loss=last)


def main(device: str) -> int:
    result: dict[str, Any] = {"format": 1, "passed": False, "check": "start"}
    with warnings.catch_warnings(record=True) as warned:  # an old driver or missing kernels may only warn
        try:
            prove(device, result)
            result["passed"] = True
        except Exception as error:
            traceback.print_exc()
            result["error"] = f"{type(error).__name__}: {error}".strip()
    result["warnings"] = [str(warning.message) for warning in warned]
    Path(os.environ["PROVISION_RESULT"]).write_text(json.dumps(result), encoding="utf-8")
    return not result["passed"]


if __name__ == "__main__":
    gc.disable()  # collecting among torch's objects, now and at exit, takes a third of the time
    status = main(sys.argv[1])
    gc.freeze()
    sys.exit(status)
