"""Each step logs its own number, except the one inside the capture."""

import time

import torch

from provision_agent import log

count = torch.zeros((), device="cuda")
log(step=0, loss=count)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    count += 1
    log(step=99, loss=count)
    time.sleep(0.6)  # the writer's thread takes its turn during the capture
for step in range(1, 4):
    graph.replay()
    log(step=step, loss=count)
torch.cuda.synchronize()
with torch.cuda.stream(torch.cuda.Stream()):
    torch.cuda._sleep(10**9)
    log(step=4, loss=(count + 1).half())
    log(step=5, loss=(count + 2).long().reshape(1))
