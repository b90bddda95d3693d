"""A script behaves as under plain sbatch. The scripts have the shapes that sites' guides teach."""

from contextlib import nullcontext

import pytest

from tests.acceptance.jobs import ODD_ARGUMENTS
from tests.acceptance.side_by_side import SideBySide
from tests.lab import slurm

SIZE = "--mem=500M --time=5"
SHAPES = {
    "one_gpu_with_modules": (
        f"{SIZE} --gres=gpu:1 -c 2",
        'module load cuda/11.4; ./look "$@"; fail; echo $OUTPUTS/x',
    ),
    "a_gpu_for_each_task": (f"{SIZE} -N 1 --ntasks-per-node=2 --gpus-per-task=1", "./look; srun ./look"),
    "two_nodes": (
        f"{SIZE} -p mixed --nodes 2 --gpus-per-node=2 --ntasks-per-node=1",
        "./look; srun ./look; srun sh -c 'echo rank ${NODE_RANK:-$SLURM_NODEID}'",
    ),
    "an_array": (f"{SIZE} --array=1-5:2%2 -o part-%A_%a.out", "./look; exit $((SLURM_ARRAY_TASK_ID == 3))"),
    "a_clean_environment": (f"{SIZE} --export=NONE", "./look; srun ./look"),
    "one_more_variable": (f"{SIZE} --export=ALL,FROM_PROFILE=no", "./look"),
    "mail_and_bookkeeping": (
        "--mail-type=begin --mail-type=end --mail-type=fail --mail-user=a@example.edu --comment='a b' --nice=5"
        " --mem-per-cpu=200 --time=0-01:00 --no-requeue --job-name=sim --error=%x-%j.err --exclusive",
        "echo out; echo err >&2",
    ),
    "a_failure": (SIZE, "set -e; echo before; sh -c 'exit 3'; echo after"),
    "a_crash": (SIZE, "ulimit -c 0; kill -SEGV $$"),
    "clearing_up_its_group": (
        SIZE,
        "trap 'trap : TERM; kill -- -$$; wait; echo tidy' EXIT; sleep 300 & sleep 1",
    ),
    "clearing_up_python": (SIZE, "sleep 2; pkill -9 -u $USER python; sleep 2; echo alive"),
}
WAITS = "echo ready; for _ in $(seq 200); do [ -e done-$SLURM_JOB_ID ] || { sleep 1 & wait $!; }; done"
CHILD = "(trap 'echo child got it; exit' USR1 TERM; while :; do sleep 0.2; done 2>/dev/null) &"
COUNTS = (
    f"exec 2>&-; trap 'echo script got it; touch done-$SLURM_JOB_ID' USR1 TERM; {CHILD} sleep 1; {WAITS};"
    " sleep 3; kill -9 $(jobs -p); exit 0"
)
SIGNALS = {
    "to_the_script": (COUNTS, "scancel --batch --signal=USR1"),
    "to_its_group": (COUNTS, "scancel --full --signal=USR1"),
    "term_to_the_script": (COUNTS, "scancel --batch --signal=TERM"),
    "cancelled": (COUNTS, "scancel"),
    "not_caught": ("echo ready; sleep 300", "scancel --batch --signal=USR2"),
}


@pytest.fixture
def both(on_slurm):
    return SideBySide(on_slurm)


def script(options, body):
    directives = [f"#SBATCH -{each}" for each in f" {options}".split(" -")[1:]]
    return "\n".join(["#!/bin/bash", *directives, body, ""])


@pytest.mark.parametrize("shape", SHAPES)
def test_what_it_sees_and_how_it_ends(both, shape):
    both.compare(script(*SHAPES[shape]), ODD_ARGUMENTS)


def test_a_python_script(both):
    text = "#!/usr/bin/python3\n#SBATCH --time=5 --mem=500M\nimport os\nos.system('./look')\n"
    assert "script variable ROOT '/r'" in both.compare(text).output


@pytest.mark.long
@pytest.mark.parametrize("tracking", ["the_labs", pytest.param("linuxproc", marks=pytest.mark.slow)])
def test_each_signal_arrives_once(both, tracking):
    """How Slurm tracks processes decides which of them it signals."""
    with slurm.shaped(ProctrackType="proctrack/linuxproc") if tracking == "linuxproc" else nullcontext():
        for body, action in SIGNALS.values():
            plain = both.compare(script(SIZE, body), action=action)
            assert plain.output.count("script got it") == (body == COUNTS)


@pytest.mark.long
@pytest.mark.parametrize(
    ("options", "body", "ending"),
    [
        ("--signal=B:SIGTERM@290", f"trap 'echo saved; exit 0' TERM; {WAITS}", "COMPLETED|0:0"),
        (
            "--signal=USR1@280",
            "srun bash -c \"trap 'echo saved; exit' USR1; while :; do sleep 1 & wait; done\"",
            "COMPLETED|0:0",
        ),
        ("--time=1", f"trap 'echo saved; exit 0' TERM; {WAITS}", "TIMEOUT|0:0"),
        (
            "--signal=B:USR1@290 --requeue --open-mode=append",
            "trap 'echo saved; scontrol requeue $SLURM_JOB_ID; exit 0' USR1; trap : TERM;"
            f' [ -n "$SLURM_RESTART_COUNT" ] || {{ {WAITS}; }}',
            "COMPLETED|0:0",
        ),
    ],
    ids=["term", "steps", "limit", "requeues_itself"],
)
def test_a_checkpoint_at_the_time_limit(both, options, body, ending):
    plain = both.compare(script(f"{SIZE} {options}", body))
    assert (plain.output.count("saved"), plain.endings) == (1, [ending])
