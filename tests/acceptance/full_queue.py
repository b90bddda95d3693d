"""A job that is stuck behind a full Slurm queue, with the bare node as its other cluster."""

import time

from provision.core import records
from provision.moves.mover import PATIENCE_S
from tests.lab import gpus
from tests.lab.machines import wait_until

PARTITION = "a100"


def fill_slurm(user):
    user.run(f"sbatch -p {PARTITION} --gres=gpu:2 -t 60 -o /dev/null --wrap 'sleep 3600'")
    wait_until(lambda: user.run("squeue -h --me -t R").stdout, "the GPUs to be taken")


def stuck_job(laptop, slurm, script, *arguments, flags=(), others=()):
    """The bare node's cluster is `node`. The lab's hosts share a home, so it has a root of its own."""
    laptop.playbook("node", host="bare", root="~/node")
    laptop.playbook("queue", extends=slurm, slurm={"partition": PARTITION})
    gpus.set_card("bare", utilization=90, used_mib=30_000)
    fill_slurm(laptop.user)
    clusters = ",".join([*others, "node", "queue"])
    words = [
        "--cluster",
        clusters,
        "--no-env",
        "--time",
        "5m",
        *flags,
        "--",
        "bash",
        "-c",
        script,
        *arguments,
    ]
    submitted = laptop.run("submit", "--json", *words)
    assert submitted.json["cluster"] == "queue"
    return submitted


def free_bare_node():
    gpus.set_card("bare", utilization=0, used_mib=4)


def hurry(laptop, job):
    """A new daemon looks at once, so a job that is made to seem older need not wait for the minute to pass."""
    laptop.run("daemon", "stop")
    path = laptop.home / f"state/moves/{job}.json"
    records.save(path, records.load(path) | {"submitted": time.time() - PATIENCE_S})
    laptop.run("daemon", "start")
