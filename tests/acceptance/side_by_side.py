"""One script under plain sbatch and under `provision submit`. Plain sbatch is the oracle."""

import re
import shlex
from dataclasses import dataclass

from tests.lab.machines import wait_until

# Names that provision's own scripts use, and what profiles do.
BASHRC = """
export ROOT=/r DATASETS=/d OUTPUTS=/o GPUS=7 TASKS=t name=n folder=f status=s FILES=x OPTIONS=y JOB=j MARKER=m
export MASTER_PORT=4242 SQUEUE_FORMAT=%i CUDA_VISIBLE_DEVICES=5
"""
PROFILE = """
echo 'Your quota is 80% used'; cd /; umask 027; ulimit -Sn 777
export FROM_PROFILE=yes CUDA_VISIBLE_DEVICES=6 LANG=C
fail() { echo "the user's own"; }; export -f fail
"""
LOOK = r"""#!/usr/bin/python3
import os, resource, sys
seen = {"arguments": sys.argv[1:], "umask": os.umask(0)}
seen.update(("limit " + n, resource.getrlimit(getattr(resource, n))) for n in dir(resource) if "RLIMIT_" in n)
for line in open(f"/proc/{os.getppid()}/status"):
    if line.startswith(("SigIgn", "Cpus_allowed_list")):
        seen.update([line.split()])
seen.update(("variable " + name, value) for name, value in os.environ.items())
task = os.environ.get("SLURM_PROCID") if "SLURM_STEP_ID" in os.environ else "script"
for name, value in seen.items():
    os.write(1, f"{task} {name} {value!r}\n".encode())
"""
# docs/jobs.md lists these.
_ADDED = re.compile(
    r"\w+ variable (PROVISION_(ROOT|JOB|RESTARTS|WORK|DONE|SPOOL|TASK|PROGRAM_OF)|PYTHON(PATH|UNBUFFERED)"
    r"|HF_(HUB|DATASETS)_OFFLINE|TRANSFORMERS_OFFLINE|WANDB_MODE"
    r"|HF_HOME|HF_TOKEN_PATH|TORCH_HOME|TORCH_EXTENSIONS_DIR|TRITON_CACHE_DIR|SLURM_OPEN_MODE) "
)
# Any two jobs differ in these.
_OF_ONE_RUN = re.compile(
    r"\w+ variable (SLURM_(JOB_?ID|ARRAY_JOB_ID|TASK_PID|SUBMIT_DIR|STEP_?ID|\w*PORT|WORKING_CLUSTER)"
    r"|SSH_C\w+|(OLD)?PWD|SHLVL|_|SLURM_(JOB|STEP)_GPUS|GPU_DEVICE_ORDINAL|ROCR_VISIBLE_DEVICES) "
)
_NOT_THE_REQUEST = re.compile(
    r"(JobId|ArrayJobId|Priority|\w*Time|LastSchedEval|Scheduler|AllocNode:Sid|WorkDir|Std(Err|Out))="
)


@dataclass
class Seen:
    output: list[str]
    record: list[str]  # Slurm's
    endings: list[str]


class SideBySide:
    def __init__(self, submitter):
        self.submitter, self.laptop, self.user = submitter, submitter.laptop, submitter.user
        self.laptop.work_in("project")
        self.user.run(f"echo {shlex.quote(BASHRC)} >>.bashrc; echo {shlex.quote(PROFILE)} >.profile")
        self._write("look", LOOK)

    def _write(self, name, text):
        self.laptop.write(name, text).chmod(0o755)
        self.user.run(f"mkdir -p ~/plain; cd ~/plain; printf %s {shlex.quote(text)} >{name}; chmod +x {name}")

    def run(self, script, arguments=(), action=None):
        """`action` is a command to give the job's number to, once the script has printed `ready`."""
        self._write("job.sh", script)
        plain = self.user.run(f"cd ~/plain; sbatch --parsable job.sh {shlex.join(arguments)}").stdout.strip()
        self.document = self.laptop.json(*self.submitter.arguments("job.sh", "--", *arguments))
        numbers = plain, self.document["slurm_id"]
        for number in numbers if action else ():
            wait_until(lambda number=number: "ready" in self._output(number), "the script to be ready")
            self.user.run(f"{action} {number}")
        wait_until(lambda: not self.user.run("squeue -h --me").stdout, "both to end", 200)
        return [self._seen(number) for number in numbers]

    def _fields(self, number):
        said = re.sub(
            r"(?s) Command=.*? WorkDir=", " WorkDir=", self.user.run(f"scontrol -o show job {number}").stdout
        )
        return " ".join(sorted(said.splitlines(), key=lambda line: line.split()[2:3])).split()

    def _output(self, number):
        fields = [field.partition("=") for field in self._fields(number)]
        logs = dict.fromkeys(path for name, _, path in fields if name in ("StdOut", "StdErr"))
        return self.user.run(f"cat {shlex.join(logs)}", check=False).stdout

    def _seen(self, number):
        # Whether Slurm's own messages appear depends on how soon the script exits after a signal.
        lines = [line for line in self._output(number).splitlines() if not line.startswith("slurmstepd")]
        # Which of two free GPUs it got, a job's number, the time, and the script's path and line are not its own.
        lines = [re.sub(r"(CUDA_VISIBLE_DEVICES) '[01]'", r"\1 one", line) for line in lines]
        lines = [
            re.sub(r"(JOB|STEP|StepId=) ?[\d.]+|AT \S+|^/\S+: line \d+: +\d*", "", line) for line in lines
        ]
        lines = [line for line in lines if not (_ADDED.match(line) or _OF_ONE_RUN.match(line))]
        ask = f"sacct -nPX -o state,exitcode -j {number}"
        endings = wait_until(
            lambda: not re.search("RUNNING|PENDING|^$", said := self.user.run(ask).stdout.strip()) and said,
            "the accounts",
        )
        return Seen(
            sorted(line for line in lines if not line.startswith("provision: ")),
            [field for field in self._fields(number) if not _NOT_THE_REQUEST.match(field)],
            endings.splitlines(),
        )

    def compare(self, script, arguments=(), action=None):
        plain, ours = self.run(script, arguments, action)
        only_plain, only_ours = (
            [line for line in a.output if line not in b.output] for a, b in ((plain, ours), (ours, plain))
        )
        assert only_ours == only_plain and ours.output == plain.output
        assert ours.record == plain.record
        assert ours.endings == plain.endings
        job = self.submitter.show(self.document["job"])
        assert [each["state"] for each in job["tasks"] or [job]] == [
            re.split("[ |]", each)[0] for each in plain.endings
        ]
        return plain
