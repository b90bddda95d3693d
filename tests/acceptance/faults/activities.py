"""What a user may be doing when it goes wrong, and what must hold once they have run it again."""

import os
import shutil
import subprocess
import time

from provision.core import records
from provision.core.fingerprint import sha256_of
from provision.moves.mover import PATIENCE_S
from tests.acceptance.faults import mishaps
from tests.acceptance.full_queue import free_bare_node, stuck_job
from tests.acceptance.local import before_upgrade
from tests.lab import containers, gpus
from tests.lab.machines import on, wait_until

_ON_LAPTOP = [mishaps.cut_link, mishaps.kill_command, mishaps.kill_daemon, mishaps.fill_laptop_disk]
_ANYWHERE = [*_ON_LAPTOP, mishaps.fill_cluster_disk]
_UNDER_SLURM = [*_ANYWHERE, mishaps.restart_slurmctld, mishaps.fill_slurmctld_disk, mishaps.fill_slurmd_disk]
_WITH_AGENT = [*_UNDER_SLURM, mishaps.show_files_late, mishaps.kill_agent]

# The programs wait out a full disk, so whatever is missing afterwards was lost by provision.
_FUNCTIONS = """
losses() { for step; do until env echo "loss: $step.5" 2>/dev/null; do sleep 0.1; done; done; }
save() { until env echo saved 2>/dev/null >"$1"; do sleep 0.1; done; }
mark() { echo "$PROVISION_JOB $(cat src/* | md5sum)" >>~/ran; }
at() { ~/point program "$@"; }
"""
_TRAINS = f"{_FUNCTIONS} at start; mark; losses 0 1 2; at middle; losses 3 4 5; save model; at end"
LOSSES = [step + 0.5 for step in range(6)]


class Activity:
    MISHAPS, WEIGHT = _WITH_AGENT, 4  # the dearer an activity, the rarer
    arguments: list

    def __init__(self, rig, name, chance, undo):
        self.rig, self.name, self.chance, self.undo = rig, name, chance, undo
        self.marks = rig.user.home / "ran"
        self.marks.unlink(missing_ok=True)
        self.prepare()

    def is_under_way(self, command):
        """Whether what passes on the link now is this activity's."""
        return command.poll() is None

    def after_mishap(self):
        pass

    def follow(self, document):
        """Sees to its end what the command began. A mishap may yet come."""

    def edit_code(self):
        """Returns the checksum that a job must see."""
        laptop = self.rig.laptop
        laptop.work_in("project")
        for number in self.chance.sample(range(60), 20):
            laptop.write(f"src/{number:02}", self.chance.randbytes(2000).hex())
        code = b"".join(path.read_bytes() for path in sorted((laptop.cwd / "src").iterdir()))
        return subprocess.run("md5sum", input=code, capture_output=True).stdout.decode().strip()

    def submitting(self, *flags, program=_TRAINS, env=("--no-env",)):
        words = ["--cluster", "site", "--name", self.name, "--gpus", "0", *env, *flags]
        return ["submit", *words, "--", "bash", "-c", program]


class Submit(Activity):
    def prepare(self):
        self.checksum, self.arguments = self.edit_code(), self.submitting()

    def follow(self, document):
        self.runs = self.ended(document["job"])

    def ended(self, job):
        whole = self.rig.run("wait", job, "--timeout", "300s")
        return whole.get("tasks") or [whole]

    def check(self, document, mishap):
        """A job may fail to start on a full disk, if it says so and has not run."""
        rig, completed = self.rig, [run["job"] for run in self.runs if run["state"] == "COMPLETED"]
        rig.await_empty_queue()
        assert len(completed) == len(self.runs) or mishap is mishaps.fill_cluster_disk, self.runs
        marks = self.marks.read_text().splitlines() if self.marks.exists() else []
        assert sorted(marks) == sorted(self.marks_of(completed)), self.runs
        for job in completed:
            assert rig.run("metrics", "export", job)["series"].get("loss") == LOSSES
        if own := [job for job in completed if job.startswith(document["job"])]:
            rig.run("pull", document["job"], target := rig.laptop.folder / self.name)
            models = [path.read_text() for path in target.rglob("model")]
            assert models == ["saved\n"] * len(own)
            shutil.rmtree(target)
        for job in completed:
            rig.await_samples(job, "loss", LOSSES)

    def marks_of(self, jobs):
        return [f"{job} {self.checksum}" for job in jobs]


class Sweep(Submit):
    WEIGHT = 3

    def prepare(self):
        self.checksum, self.arguments = self.edit_code(), self.submitting("--sweep", "n=1,2,3")

    def check(self, document, mishap):
        assert len(self.runs) == 3
        super().check(document, mishap)


class Requeue(Submit):
    """The program asks for the signal that Slurm would send before its time limit."""

    WEIGHT = 2
    PROGRAM = f"""{_FUNCTIONS}
if [ -s checkpoint ]; then at resuming; mark; losses 3 4 5; save model; at end; exit; fi
trap 'at warned; save checkpoint; at saved; exit' USR1
mark; losses 0 1 2
until /usr/bin/scancel --batch --signal=USR1 $SLURM_JOB_ID 2>/dev/null; do sleep 0.5; done
while :; do sleep 0.1; done
"""

    def prepare(self):
        self.checksum = self.edit_code()
        self.arguments = self.submitting("--requeue", "5", program=self.PROGRAM)

    def check(self, document, mishap):
        super().check(document, mishap)
        (job,) = self.rig.run("jobs", document["job"])["jobs"]
        assert job["state"] != "COMPLETED" or job["results"] == {"loss": LOSSES[-1]}

    def marks_of(self, jobs):
        """One for each attempt that ran the program. A full disk may have stopped the second from starting."""
        (run,) = self.runs
        return super().marks_of([run["job"]]) * (2 if jobs else min(1, run["restarts"]))


class Rerun(Submit):
    WEIGHT = 3

    def prepare(self):
        rig = self.rig
        if Rerun not in rig.kept:
            checksum, job = self.edit_code(), rig.run(*self.submitting())["job"]
            assert self.ended(job)[0]["state"] == "COMPLETED"
            self.marks.unlink()
            rig.kept[Rerun] = checksum, job
        self.edit_code()
        self.checksum, original = rig.kept[Rerun]
        self.arguments = ["rerun", original, "--name", self.name]


class Container(Submit):
    """Each round has a new image, which its submit pulls and builds."""

    WEIGHT = 2

    def prepare(self):
        containers.push(self.rig.registry, f"lab/{self.name}", with_python=False, RELEASE=self.name)
        self.rig.laptop.environment |= {
            "APPTAINER_DOCKER_USERNAME": containers.USER,
            "APPTAINER_DOCKER_PASSWORD": containers.PASSWORD,
            "APPTAINER_NOHTTPS": "1",
        }
        image = ("--container", f"docker://{containers.IN_LAB}/lab/{self.name}:1")
        program = f'[ -e /etc/in-the-image ] && [ "$RELEASE" = {self.name} ] || exit\n{_TRAINS}'
        self.checksum, self.arguments = self.edit_code(), self.submitting(program=program, env=image)


class Upgrade(Submit):
    """The first release has a job running, another queued, and its daemon up, when this one first submits."""

    WEIGHT = 1

    def prepare(self):
        rig, self.go = self.rig, self.rig.user.home / f"go-{self.name}"
        self.undo.callback(shutil.rmtree, rig.laptop_disk / self.name, ignore_errors=True)
        self.undo.enter_context(rig.new_laptop(self.name))
        self.old_checksum = self.edit_code()
        waits = _TRAINS.replace("at middle", f"until [ -e ~/{self.go.name} ]; do sleep 0.2; done")
        with before_upgrade(rig.laptop, rig.fixture("open_release")):
            running = rig.run(*self.submitting(program=waits))["job"]
            self.old_jobs = [running, rig.run(*self.submitting("--after", running))["job"]]
        wait_until(self.marks.exists, "the first release's job to start")
        super().prepare()

    def follow(self, document):
        self.go.touch()
        self.runs = [run for job in (document["job"], *self.old_jobs) for run in self.ended(job)]

    def marks_of(self, jobs):
        return [f"{job} {self.old_checksum if job in self.old_jobs else self.checksum}" for job in jobs]


class Run(Activity):
    """On the login node. The project's folder gets the code as it is now, and keeps what earlier commands made."""

    MISHAPS, FLAGS = _ANYWHERE, ()

    def prepare(self):
        self.checksum, program = (
            self.edit_code(),
            f"mkdir -p made && : >made/{self.name} && cat src/* | md5sum",
        )
        self.arguments = ["run", "--cluster", "site", "--no-env", *self.FLAGS, "--", "sh", "-c", program]

    def check(self, document, mishap):
        assert (document["exit_code"], document["stdout"].strip()) == (0, self.checksum)
        folder, made = self.rig.root / "projects/project", self.rig.kept.setdefault(Run, set())
        made.add(self.name)
        assert {path.name for path in (folder / "made").iterdir()} >= made
        assert _contents(folder / "src") == _contents(self.rig.laptop.cwd / "src")


class RunInJob(Run):
    """An allocation whose command was killed would take three minutes to notice, so it is cancelled."""

    MISHAPS, WEIGHT, FLAGS = (*_UNDER_SLURM, mishaps.show_files_late), 1, ("--on", "cpu")

    def follow(self, document):
        self.rig.cancel_all()


class Pull(Activity):
    MISHAPS = _ON_LAPTOP

    def prepare(self):
        here, there, path = self.folders()
        self.fill(there, here)
        self.arguments = ["pull", "--cluster", "site", f"{path}/", here]

    def folders(self):
        rig, path = self.rig, f"/scratch/{self.rig.user.name}/{self.name}"
        return rig.laptop.folder / self.name, rig.scratch / self.name, path

    def fill(self, source, target):
        (source / "small").mkdir(parents=True)
        for number in range(100):
            (source / "small" / str(number)).write_bytes(self.chance.randbytes(100 * number))
        (source / "model.pt").write_bytes(self.chance.randbytes(8 << 20))
        target.mkdir()
        (target / "only-here").write_text("kept")
        for folder in (source, target):
            shutil.chown(folder, self.rig.user.uid)
            self.undo.callback(shutil.rmtree, folder)
        self.expected = {source: _contents(source), target: _contents(source) | _contents(target)}

    def check(self, document, mishap):
        assert {folder: _contents(folder) for folder in self.expected} == self.expected


class Push(Pull):
    MISHAPS = _ANYWHERE

    def prepare(self):
        here, there, path = self.folders()
        self.fill(here, there)
        self.arguments = ["push", "--cluster", "site", f"{here}/", path]


def _contents(folder):
    files = (os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names)  # noqa: PTH118
    return {os.path.relpath(path, folder): sha256_of(folder / path) for path in files}


class Relay(Activity):
    """The daemon relays a running job, while a command fetches the same spools for itself."""

    MISHAPS, WEIGHT = (*_ANYWHERE, mishaps.kill_agent), 3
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
    if step == 10:
        open(home + "-begun", "w").close()
    time.sleep(0.02)
with open(home + "-steps", "w") as file:
    print(step, file=file)
"""

    def prepare(self):
        self.rig.laptop.work_in("empty")
        submit = ["submit", "--cluster", "site", "--no-env", "--gpus", "0"]
        self.job = self.rig.run(*submit, "--", "python3", "-c", self.PROGRAM, self.name)["job"]
        wait_until(self.file("begun").exists, "the job to begin")
        self.arguments = ["metrics", "export", self.job]

    def file(self, kind):
        return self.rig.user.home / f"{self.name}-{kind}"

    def check(self, document, mishap):
        rig, job = self.rig, self.job
        self.file("end").touch()
        assert rig.run("wait", job, "--timeout", "300s")["state"] == "COMPLETED"
        steps, series = int(self.file("steps").read_text()), rig.run(*self.arguments)["series"]
        log = (rig.root / "jobs" / job / "output.log").read_text()
        printed = [float(line.rpartition(" ")[2]) for line in log.splitlines()]
        assert series["count"] == [*range(steps)]
        if mishap is mishaps.fill_cluster_disk:  # the program's own output has a gap, and a torn line
            assert len(set(series["loss"])) == len(series["loss"]) >= len(printed) - 1
        else:
            assert series["loss"] == printed == [step + 0.5 for step in range(steps)]
        for name in ("count", "loss"):
            rig.await_samples(job, name, series[name])


class Move(Activity):
    """The daemon moves a job from a full queue to the bare node, while a command waits for it."""

    MISHAPS, WEIGHT = (*_ANYWHERE, mishaps.restart_slurmctld, mishaps.fill_slurmctld_disk), 1

    def prepare(self):
        laptop = self.rig.laptop
        laptop.work_in("empty")
        laptop.playbook("far", host="login", root="/scratch/{user}/far")
        self.undo.callback(gpus.set_card, "bare")
        self.job = stuck_job(laptop, "far", 'echo "$PROVISION_JOB" >>~/ran').json["job"]
        free_bare_node()
        laptop.run("daemon", "stop")  # the command starts another, which looks at once
        self.journal = laptop.home / f"state/moves/{self.job}.json"
        records.save(self.journal, records.load(self.journal) | {"submitted": time.time() - PATIENCE_S})
        self.arguments = ["wait", self.job, "--timeout", "400s"]

    def is_under_way(self, command):
        return bool(records.load(self.journal).get("move"))

    def after_mishap(self):
        """Both clusters now have room. A move that was undone would not be tried again for a minute."""
        on("login", f"scancel --user={self.rig.user.name} --name=wrap")

    def check(self, document, mishap):
        assert document["state"] == "COMPLETED" and (mishap or document["cluster"] == "node")
        self.rig.laptop.run("daemon", "start")
        self.after_mishap()
        self.rig.await_empty_queue()
        wait_until(lambda: not self.is_under_way(None), "the move to be settled")
        assert self.marks.read_text() == f"{self.job}\n"


class Provision(Activity):
    """torch 1.4 is the quickest real build to install and to import."""

    MISHAPS, WEIGHT = (*_UNDER_SLURM, mishaps.show_files_late), 1

    def prepare(self):
        if self.chance.random() < 0.2:  # with no conda yet
            for disk in (self.rig.laptop_disk, self.rig.scratch):
                self.undo.callback(shutil.rmtree, disk / self.name, ignore_errors=True)
            self.undo.enter_context(self.rig.new_laptop(self.name))
        self.rig.laptop.work_in("empty")
        self.env = self.rig.root / "envs" / self.name
        self.undo.callback(shutil.rmtree, self.env, ignore_errors=True)
        self.arguments = ["--cluster", "site", "--env", self.name, "--torch", "1.4", "--proof", "cpu"]

    def check(self, document, mishap):
        rig = self.rig
        assert document["proof"]["passed"]
        assert [(version / "record.json").exists() for version in self.env.glob("versions/*")] == [True]
        rig.user.run(f"{document['activate']} && python -c 'import torch, torchvision, provision_agent'")
        assert rig.run(*self.arguments)["changed"] is False
        proof = document["proof"]["runs"][0]["job"]
        assert len(rig.samples(proof, "loss", 60)) == 60


ACTIVITIES = [
    Submit,
    Push,
    Relay,
    Pull,
    Run,
    Sweep,
    Requeue,
    Rerun,
    Container,
    RunInJob,
    Upgrade,
    Move,
    Provision,
]
