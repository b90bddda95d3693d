"""Batch scripts, sweeps, login messages and project folders, as people write them."""

import random
import shutil
import subprocess
from datetime import date

import pytest

from provision.config.project_dir import find_project_dir
from provision.core.errors import UsageError
from provision.core.jobs import array_tasks
from provision.jobs import sweep
from provision.schedulers.direct.reservations import reservation_of
from provision.schedulers.slurm import options as sbatch
from provision.schedulers.slurm.batch_script import read_batch_script
from provision.transfer.project_files import read_project

CLEAN = "#!/bin/bash\n#SBATCH --gres=gpu:2\n#SBATCH -t 1:30:00\n#SBATCH -J 'a b'\npython train.py\n"


@pytest.mark.parametrize(
    ("data", "warning"),
    [
        (CLEAN.encode(), None),
        (CLEAN.encode("utf-8-sig"), None),
        (CLEAN.encode("utf-16"), None),
        (CLEAN.replace("gpu:2", "gpu:2 # not --gres=gpu:8").encode(), None),
        (CLEAN.replace("python", "##SBATCH --mem=1G\npython").encode(), None),
        (CLEAN.replace("\n", "\r\n").encode(), "DOS line breaks"),
        (f"\n{CLEAN}".encode(), "does not start with #!"),
        (CLEAN.replace("--gres", "\N{EN DASH}gres").encode(), "misread"),
        (CLEAN.replace("gres=", "gres = ").encode(), "misread"),
        (CLEAN.replace("python", " #SBATCH --mem=1G\npython").encode(), "it is indented"),
        (CLEAN.replace("python", "# SBATCH --mem=1G\npython").encode(), "exactly #SBATCH"),
        (f"{CLEAN}#SBATCH --gres=gpu:4\n".encode(), "after the first command"),
    ],
)
def test_a_script_reads_as_the_clean_one_does(data, warning):
    script = read_batch_script(data, "job.sh")
    assert script.options == {"gres": "gpu:2", "time": "1:30:00", "job-name": "a b"}
    assert script.commands.split() == ["python", "train.py"]
    assert [warning in each for each in script.warnings] == ([True] if warning else [])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("#SBATCH -J 'open\nx", "job.sh:1: no closing quotation"),
        ("#SBATCH --time\nx", "needs a value"),
        ("#SBATCH gres=gpu:1\nx", "not an sbatch option"),
        ("#SBATCH -N 1\n", "no command"),
        ("x" * (2 << 20), "larger than the limit"),
    ],
    ids=range(5),
)
def test_a_script_that_cannot_be_repaired(text, cause):
    with pytest.raises(UsageError, match=cause):
        read_batch_script(text.encode(), "job.sh")


def test_a_space_that_breaks_a_continued_line_is_pointed_out():
    assert read_batch_script(b"#!/bin/sh\nfit \\\n--lr 1\n", "job.sh").warnings == []
    assert "not continued" in read_batch_script(b"#!/bin/sh\nfit \\ \n--lr 1\n", "job.sh").warnings[0]


@pytest.mark.parametrize(
    ("words", "gpus"),
    [
        ("--gres gpu", (1, None)),
        ("--gres=tmp:9,gpu:p40:3", (3, "p40")),
        ("-G a100:8 -N 2", (4, "a100")),
        ("--gpus-per-task=1 --ntasks-per-node=4", (4, None)),
        ("--gres=mps:50", None),
    ],
)
def test_gpus_on_each_node(words, gpus):
    assert sbatch.gpu_request(sbatch.parse_options(words.split(), "")) == gpus


def test_arrays():
    assert array_tasks("0-4:2,9%3") == [0, 2, 4, 9]
    for array in ("5-1", "", "1-", "0-3%x", "0-99999999"):
        with pytest.raises(UsageError):
            array_tasks(array)


def test_a_sweep():
    points = sweep.grid(["layers=[64,64], [128]", r"tag=a\,b"])
    assert [sweep.words_at(point, ["x", "net={layers}", "{other}"]) for point in points] == [
        ["x", "net=[64,64]", "{other}", "--tag=a,b"],
        ["x", "net=[128]", "{other}", "--tag=a,b"],
    ]
    for axes in (["lr"], ["lr=1,"], ["lr=1", "LR=2"], ["$(x)=1"], [f"a{n}=1,2" for n in range(60)]):
        with pytest.raises(UsageError):
            sweep.grid(axes)


@pytest.mark.parametrize(
    ("line", "reserved"),
    [
        ("Reserved 10 Jan - 7 May 2027 : gpu5-9 (not gpu2)", [5, 7]),
        ("* reserved 20 Dec - 3 Feb: gpu[1-2,7]", [2, 7]),
        ("Reserved 1 Jan 2026 - 7 May 2026 : gpu5-9", []),
        ("Reserved from 1 Mar 2027: gpu2", []),
        ("Reserved until further notice: gpu2, bigpu5, gpu70", [2]),
    ],
)
def test_reservations(line, reserved):
    assert [n for n in (2, 5, 7) if reservation_of(f"gpu{n}.example.edu", line, date(2027, 2, 1))] == reserved


@pytest.mark.parametrize("in_git", [True, False])
@pytest.mark.parametrize("seed", range(8))
def test_a_project_is_what_git_would_take(write, tmp_path, seed, in_git):
    chance = random.Random(seed)
    rules = ["*.pt", "data/", "/top", "!keep.pt", "a/**/top", "d*", "!data", "a/*", "!a/b"]
    for folder in ("", "a/", "a/b/", "data/", "a/data/"):
        for name in ("top", "x.pt", "keep.pt", "train.py"):
            write(f"project/{folder}{name}", "")
        write(f"project/{folder}.gitignore", "\n".join(chance.sample(rules, 2)))
    script = "git init -q && git -c core.excludesFile= ls-files --others --exclude-standard"
    listed = subprocess.check_output(script, shell=True, cwd=tmp_path / "project", text=True)
    place = find_project_dir(tmp_path / "project/a")
    if not in_git:
        shutil.rmtree(tmp_path / "project/.git")
    assert (read_project(place).names, place.subfolder) == (sorted(listed.split()), "a")
