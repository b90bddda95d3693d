"""Submitting, and looking for a free GPU."""

import itertools
import random
import shlex

from benchmarks.measuring import DELAY_MS, in_turns, lab_laptop, report, seconds, shared_ssh
from tests.lab.machines import run
from tests.lab.topology import HOSTS

FILES, TURNS = 2000, 41
SCRIPT = "#!/bin/bash\n#SBATCH --gres=gpu:1\n#SBATCH --begin=now+1hour\npython train.py\n"


def submit():
    for delay_ms in (0, DELAY_MS):
        with lab_laptop(packages=["rsync"], delay_ms=delay_ms) as laptop, shared_ssh(laptop) as ssh:
            _submit_and_list(laptop, ssh, f"with {delay_ms} ms of delay")
            laptop.user.run("scancel --me")


def write_project(laptop):
    """Its job stays in the queue, since on a real cluster it would not take the laptop's cores."""
    laptop.work_in("project")
    chance = random.Random(0)
    for number in range(FILES - 2):
        laptop.write(f"package{number % 40}/module{number}.py", chance.randbytes(2000).hex())
    laptop.write("job.sh", SCRIPT)


def _submit_and_list(laptop, ssh, link):
    write_project(laptop)
    edits = itertools.count()

    def with_provision():
        laptop.write("train.py", f"print({next(edits)})\n")
        laptop.run("submit", "--cluster", "login", "job.sh")

    def by_hand():
        laptop.write("train.py", f"print({next(edits)})\n")
        run("rsync", "-a", "-e", shlex.join(ssh), f"{laptop.cwd}/", "login:project")
        run(*ssh, "login", "cd project && sbatch job.sh")

    with_provision(), by_hand()
    ours, theirs = in_turns(with_provision, by_hand, repeats=TURNS)
    report(f"submit after a one-line edit in {FILES:,} files, {link}", ours, "rsync, then ssh sbatch", theirs)
    ours, theirs = in_turns(
        lambda: laptop.run("jobs"), lambda: run(*ssh, "login", "squeue --me; sacct"), repeats=TURNS
    )
    report(f"jobs, {link}", ours, "ssh 'squeue; sacct'", theirs)


def gpus():
    """Each name is a login of its own to the lab's one bare node, so all of them share this machine's cores."""
    first, later = {}, {}
    for count in (3, 30):
        with lab_laptop(f"Host node*\n  HostName {HOSTS['bare'].address}") as laptop:
            laptop.playbook("site", host="bastion", scheduler="ssh", nodes=[f"node[1-{count}]"])
            laptop.run("login", "site")

            def look(laptop=laptop, count=count):
                nodes = laptop.json("gpus", "--cluster", "site")["nodes"]
                assert [node["total"] for node in nodes] == [2] * count

            first[count], later[count] = seconds(look), seconds(look, repeats=7)
    report("gpus over 30 bare nodes", later[30], "over 3", later[3])
    report("the same, logging in to each", first[30], "over 3", first[3])
