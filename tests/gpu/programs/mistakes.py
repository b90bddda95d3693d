"""NAME: makes that mistake, after logging one loss."""

import os
import sys

import torch

from provision_agent import log


def too_large():
    torch.empty(1 << 40, dtype=torch.uint8, device="cuda")


def bad_label():
    loss = torch.nn.functional.cross_entropy(torch.ones(1, 3).cuda(), torch.tensor([7]).cuda())
    log(step=1, loss=loss)
    loss.item()


def left_on_cpu():
    torch.nn.Linear(3, 3).cuda()(torch.ones(3))


def one_gpu_for_all():
    torch.distributed.init_process_group("nccl")
    torch.distributed.all_reduce(torch.ones(1, device="cuda"))


def one_gpu_each():
    torch.ones(1, device=f"cuda:{os.environ['LOCAL_RANK']}")


log(step=0, loss=torch.ones((), device="cuda"))
globals()[sys.argv[1]]()
