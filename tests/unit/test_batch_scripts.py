"""What is read from a script, and what is made of a request on a site with rules."""

import pytest

from provision.schedulers.script_paths import other_copy, other_folder
from provision.schedulers.slurm.batch_script import read_batch_script
from provision.schedulers.slurm.options import as_words, parse_options
from provision.schedulers.slurm.site_rules import GPUS, Rule, SbatchRequest, additions, find_rules


def read(*lines):
    return read_batch_script("\n".join(["#!/bin/bash", *lines]).encode(), "job.sh")


def test_a_plug_ins_options_are_passed_on_as_they_are():
    lines = ["--no-mount --image docker:a", "--volume=/a:/b", "--volume=/c:/d --x11", "--time=1", "--time=2"]
    assert as_words(read(*(f"#SBATCH {line}" for line in lines), "true").options) == [
        *("--no-mount", "--image=docker:a", "--volume=/a:/b", "--volume=/c:/d", "--x11", "--time=2")
    ]


@pytest.mark.parametrize(
    ("line", "is_container"),
    [
        ("srun -l \\\n  --container-image=a.sqsh python fit.py", True),
        ("srun -n 4 shifter python fit.py", True),
        ("apptainer --silent exec a.sif python fit.py", True),
        ("podman-hpc run --gpu a python fit.py", True),
        ("python shifter.py --image a.png", False),
    ],
)
def test_containers(line, is_container):
    assert read(line).activates_environment is is_container


@pytest.mark.parametrize(
    ("commands", "folder"),
    [
        ("cd /scratch/me/x && python a.py", "/scratch/me/x"),
        ('D="$SCRATCH/x"\nexport E=${D}/y\ncd "$E" || exit\ncd src', "$SCRATCH/x/y/src"),
        ("cd\npython a.py", "~"),
        ("cd $SLURM_SUBMIT_DIR/src", None),
        ('cd "${SLURM_SUBMIT_DIR:-/home/me}"', None),
        ("cp -r . $TMPDIR; cd $TMPDIR", None),
        ("cd /data; tar xf a.tar; cd -", None),
        ("pushd /data; ls; popd", None),
        ("(cd /data && tar xf a.tar); python a.py", None),
        ('cd "$(dirname "$0")"', None),
        ("cd src; echo cd /x", None),
    ],
)
def test_where_a_script_works(commands, folder):
    assert other_folder(commands, None) == folder


def test_another_copy_of_the_code():
    assert other_folder("python a.py", "/scratch/x") == "/scratch/x" and not other_folder("true", "src")
    assert other_copy("P=~/thesis\npython $P/train.py", ["src/train.py"]) == "~/thesis/train.py"
    assert not other_copy("python /opt/tools/check.py $SLURM_SUBMIT_DIR/train.py", ["train.py"])


def test_a_site_that_wants_one_default_and_forbids_another():
    options = parse_options("-p gpu --mem=1G -c 4 --time=2 --gres=gpu:2 -N 2".split(), "")  # noqa: SIM905
    request = SbatchRequest(options, frozenset({"partition", "mem", "cpus-per-task", GPUS}))
    found = find_rules(request, [], [], lambda form: "mem" in form and "cpus-per-task" not in form)
    assert found == [Rule("omit", "cpus-per-task")]
    assert find_rules(request, [], [], lambda form: form["time"] != "2") is None
    assert request.under([Rule("gpu_option", "gpus")])["gpus"] == "4"


@pytest.mark.parametrize(
    ("associations", "added"),
    [
        ("a|normal,high|\n", ["account=a", "qos=normal"]),
        ("a|low,high|low\na|low|low\n", ["account=a", "qos=low"]),
        ("a|low,high|\nb|low|\n", []),
        ("", ["qos=normal"]),
    ],
)
def test_only_what_takes_no_choice_is_added(associations, added):
    assert [rule.value for rule in additions(associations, has_normal_qos=True)[0]] == added


@pytest.mark.parametrize(
    ("line", "traps"),
    [("trap h 10", True), ("trap '\n a\n' INT sigusr1", True), ("trap 'kill -USR1 $p' EXIT # USR1", False)],
)
def test_traps(line, traps):
    assert read(line).traps("USR1") is traps


def test_a_script_counts_only_on_what_it_has_no_default_for():
    script = read("P=${MASTER_PORT:-29500}; torchrun --nnodes $NNODES --master_port $MASTER_PORT")
    assert [name for name in ("NNODES", "MASTER_PORT", "NODE_RANK") if script.counts_on(name)] == ["NNODES"]
