"""How long jobs wait with two clusters to choose from, and with one."""

import random
import statistics
import time

from benchmarks.measuring import lab_laptop, report
from tests.lab import gpus

SEED, JOBS = 0, 12
GAP_S, RUNS_S = 5, (15, 35)  # five GPUs' worth of work, for Slurm's two and the bare node's two


def waits():
    chance, load, arrival = random.Random(SEED), [], 0.0
    for _ in range(JOBS):
        load.append((arrival, chance.randint(*RUNS_S)))
        arrival += chance.expovariate(1 / GAP_S)
    with lab_laptop() as laptop:
        gpus.set_card("bare", utilization=0, used_mib=4)
        laptop.playbook("queue", host="login", slurm={"partition": "a100"})
        laptop.playbook("node", host="bare", root="~/node")
        laptop.work_in("project")
        both, one = _replay(laptop, "queue,node", load), _replay(laptop, "queue", load)
        gpus.set_card("bare")
    report(f"median wait of {JOBS} jobs on two clusters", both, "on one", one)


def _replay(laptop, clusters, load):
    """A wait runs from the start of the command until the program's first line, so choosing counts too."""
    start, submits = time.time(), []
    for arrival, seconds in load:
        time.sleep(max(0, start + arrival - time.time()))
        words = ["--cluster", clusters, "--no-env", "--no-monitor", "--time", "15m"]
        command = ["--", "bash", "-c", f"date +%s.%N; sleep {seconds}"]
        submits.append((time.time(), laptop.json("submit", *words, *command)["job"]))
    ended = [laptop.json("wait", job) for _, job in submits]
    waited = [float(laptop.run("logs", job).stdout) - submitted for submitted, job in submits]
    elsewhere, moved = (
        sum(job["cluster"] == "node" for job in ended),
        sum(bool(job["moved_from"]) for job in ended),
    )
    print(
        f"{clusters}: {elsewhere} ran on the bare node, {moved} moved; waits {[*map(round, waited)]}",
        flush=True,
    )
    return statistics.median(waited)
