"""What a user may be doing when it goes wrong, and what must hold once they have run it again."""

import os
import shutil

from provision.core.fingerprint import sha256_of
from tests.acceptance.faults import mishaps
from tests.acceptance.full_queue import free_bare_node, hurry, stuck_job
from tests.acceptance.test_monitoring import counted
from tests.lab import gpus
from tests.lab.machines import wait_until

_ALWAYS = [mishaps.cut_link, mishaps.kill_controller, mishaps.kill_daemon, mishaps.fill_laptop_disk]
_WITH_JOBS = [*_ALWAYS, mishaps.restart_slurmctld, mishaps.fill_cluster_disk]


class Provision:
    """torch 1.4 is the quickest real build to install and to import."""

    MISHAPS = _WITH_JOBS
    USUAL_S, FROM_NOTHING_S = 25, 60

    def __init__(self, rig, name, chance):
        self.rig, self.name = rig, name
        if chance.random() < 0.2:
            shutil.rmtree(rig.root, ignore_errors=True)
        self.seconds = self.USUAL_S if (rig.root / "conda-base").exists() else self.FROM_NOTHING_S
        self.arguments = ["--cluster", "site", "--env", name, "--torch", "1.4", "--proof", "cpu"]

    def check(self, document):
        rig, env = self.rig, self.rig.root / "envs" / self.name
        assert document["proof"]["passed"]
        assert [[*version.glob("record.json")] != [] for version in env.glob("versions/*")] == [True]
        rig.user.run(f"{document['activate']} && python -c 'import torch, torchvision, provision_agent'")
        assert rig.laptop.json(*self.arguments)["changed"] is False
        loss = f'provision_training_metric{{name="loss", job_id="{document["proof"]["runs"][0]["job"]}"}}'
        wait_until(lambda: counted(rig.laptop, loss) == 60, "the proof's 60 losses", 90)
        shutil.rmtree(env)


class Submit:
    MISHAPS = (*_WITH_JOBS, mishaps.kill_agent)
    seconds = 2.5
    # The home is on another disk than the one that fills.
    PROGRAM = 'echo "$PROVISION_JOB $(cat src/* | cksum)" >>~/ran-$0; sleep 2'

    def __init__(self, rig, name, chance):
        self.rig, self.name = rig, name
        rig.laptop.work_in("project")
        for number in chance.sample(range(300), 100):
            rig.laptop.write(f"src/{number:03}", chance.randbytes(2000).hex())
        self.arguments = rig.site.arguments("--gpus", "0", "--", "bash", "-c", self.PROGRAM, name)

    def check(self, document):
        rig, job = self.rig, document["job"]
        state, marks = rig.wait(job), rig.user.home / f"ran-{self.name}"
        if state != "COMPLETED":  # then it has not run, the user is told so, and submits it again
            assert rig.mishap is mishaps.fill_cluster_disk and not marks.exists(), rig.site.log(job)
            job = rig.laptop.json(*self.arguments)["job"]
            assert rig.wait(job) == "COMPLETED"
        code = "".join(path.read_text() for path in sorted((rig.laptop.cwd / "src").iterdir()))
        wait_until(lambda: not rig.user.run("squeue -h --me").stdout, "any double to have run")
        assert marks.read_text() == f"{job} {rig.user.run(f'printf %s {code} | cksum').stdout}"


class Pull:
    MISHAPS = _ALWAYS
    seconds = 4

    def __init__(self, rig, name, chance):
        self.source, self.target = rig.user.home / name, rig.laptop.folder / name
        (self.source / "small").mkdir(parents=True)
        for number in range(200):
            (self.source / "small" / str(number)).write_bytes(chance.randbytes(chance.randrange(20_000)))
        (self.source / "model.pt").write_bytes(chance.randbytes(60 << 20))
        self.arguments = ["pull", "--cluster", "site", f"~/{name}/", self.target]

    def check(self, document):
        assert _contents(self.target) == _contents(self.source)
        for folder in (self.source, self.target):
            shutil.rmtree(folder)


def _contents(folder):
    files = (os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names)  # noqa: PTH118
    return {os.path.relpath(path, folder): sha256_of(folder / path) for path in files}


class Relay:
    """The daemon relays a running job, while a command fetches the same spools for itself."""

    MISHAPS = (*_WITH_JOBS, mishaps.kill_agent)
    seconds = 6
    PROGRAM = """
import os, sys, time, provision_agent
home, step = os.path.expanduser("~/" + sys.argv[1]), 0
while not os.path.exists(home + "-end"):
    provision_agent.log(count=step)
    try:
        os.write(1, b"loss: %d.5\\n" % step)
    except OSError:
        pass
    step += 1
    time.sleep(0.02)
with open(home + "-steps", "w") as file:
    print(step, file=file)
"""

    def __init__(self, rig, name, chance):
        self.rig, self.name = rig, name
        rig.laptop.work_in("empty")
        self.job = rig.site.submit("--gpus", "0", "--", "python3", "-c", self.PROGRAM, name)
        rig.site.until_printed(self.job, "loss")
        self.arguments = ["metrics", "export", self.job]

    def check(self, document):
        rig, job = self.rig, self.job
        rig.site.release(f"{self.name}-end")
        assert rig.wait(job) == "COMPLETED"
        steps = int((rig.user.home / f"{self.name}-steps").read_text())
        printed = [float(line.rpartition(" ")[2]) for line in rig.site.log(job).splitlines()]
        series = rig.laptop.json(*self.arguments)["series"]
        assert series["count"] == [*range(steps)]
        if rig.mishap is mishaps.fill_cluster_disk:  # the program's own output has a gap, and a torn line
            assert len(set(series["loss"])) == len(series["loss"]) >= len(printed) - 1
        else:
            assert series["loss"] == printed == [step + 0.5 for step in range(steps)]
        for name in ("count", "loss"):
            selector = f'provision_training_metric{{job_id="{job}", name="{name}"}}'
            wait_until(lambda s=selector, n=name: counted(rig.laptop, s) == len(series[n]), selector, 90)


class Move:
    """The daemon moves a job from a full queue to the bare node, while a command waits for it."""

    MISHAPS = (*_WITH_JOBS[4:], *_ALWAYS)
    seconds = 1.5

    def __init__(self, rig, name, chance):
        self.rig, self.name = rig, name
        rig.laptop.work_in("empty")
        self.job = stuck_job(rig.laptop, "site", 'echo "$PROVISION_JOB" >>~/ran-$0', name).json["job"]
        free_bare_node()
        hurry(rig.laptop, self.job)
        journal = rig.laptop.home / f"state/moves/{self.job}.json"
        wait_until(lambda: not journal.exists() or '"token"' in journal.read_text(), "the move to begin", 150)
        self.arguments = ["wait", self.job, "--timeout", "400s"]

    def check(self, document):
        user = self.rig.user
        assert (document["state"], document["cluster"]) == ("COMPLETED", "node")
        wait_until(lambda: not user.run("squeue -h --me -t PD").stdout, "its old place to be given up", 120)
        user.run("scancel --me")
        gpus.set_card("bare")
        wait_until(lambda: not user.run("squeue -h --me").stdout, "any double to have run")
        assert (user.home / f"ran-{self.name}").read_text() == f"{self.job}\n"


ACTIVITIES = [Provision, Submit, Pull, Relay, Move]
