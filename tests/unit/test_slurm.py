import re

import pytest

from provision.config import schema
from provision.facts.disk import GIB, parse_disk
from provision.job_folder.spec import JobSpec
from provision.remote.base import LocalRemote
from provision.remote.script import Output
from provision.schedulers.job_status import parse_jobs
from provision.schedulers.sbatch_options import as_words
from provision.schedulers.slurm import Slurm
from provision.schedulers.slurm_output import parse_gres, parse_sinfo

SINFO = """Welcome to the cluster | please read the news
c1|short*|idle|(null)|up|30:00|8|64000|(null)
a1|gpu|mixed-|gpu:a100:4(S:0-1),mps:400|up|1-00:00:00|8|64000|(null)
a1|debug|mixed-|gpu:a100:4(S:0-1),mps:400|up|1:00|8|64000|(null)
u1|gpu|idle~|gpu:2|up|1-00:00:00|8|64000|intel,v100
u2|gpu|allocated|gpu:2|up|1-00:00:00|8|64000|intel,v100
u3|gpu|idle|gpu:8|up|1-00:00:00|8|64000|amd
k1|gpu|drained*|gpu:k80:2|up|1-00:00:00|8|64000|(null)
"""


def slurm(**settings):
    return Slurm(LocalRemote(), schema.Slurm(**settings), parse_sinfo(SINFO))


@pytest.mark.parametrize(
    ("gres", "gpus"),
    [
        ("(null)", {}),
        ("gpu:(null):4(IDX:0-3)", {None: 4}),
        ("gpu:h100:2(S:1,5),shard:8,lustre:no_consume:1", {"h100": 2}),
        ("gpu:2g.20gb:3(S:0),gpu:rtx_3090:1", {"2g.20gb": 3, "rtx_3090": 1}),
    ],
)
def test_gres(gres, gpus):
    assert parse_gres(gres) == gpus


def test_the_partition_with_gpus_is_chosen_and_each_kind_of_node_is_a_pool():
    scheduler = slurm()
    assert (scheduler.partition, scheduler.cpu_partition) == ("gpu", "short")
    assert [(pool.nodes, pool.gpu_type, pool.hints, pool.avoid) for pool in scheduler.pools()] == [
        (("a1",), "a100", ("a100",), ()),
        (("u1", "u2"), None, ("intel", "v100"), ("a1", "u3")),
        (("u3",), None, ("amd",), ("a1", "u1", "u2")),
    ]


def test_options_keep_within_the_partitions_limit():
    scheduler = slurm(partition="debug", account="lab1", options=["-C fast", "--comment=two words"])
    spec = JobSpec("proof", "", "", minutes=10, pool=scheduler.pools()[0])
    options = as_words(scheduler.request_for(spec, "id").options)
    assert {"--time=1", "--gres=gpu:a100:1", "--account=lab1"} <= set(options)
    assert options[-2:] == ["--constraint=fast", "--comment=two words"]


@pytest.mark.parametrize(
    ("sbatch", "recorded", "refused"),
    [
        ("echo 'Quota: 87 percent'; echo '4242;alpha'; echo 'bye 7'", "4242", False),
        ("echo 'sbatch: error: Invalid account' >&2; exit 1", None, True),
    ],
)
def test_what_a_sites_sbatch_wrapper_prints(write, tmp_path, monkeypatch, sbatch, recorded, refused):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    write("bin/sbatch", f"#!/bin/sh\n{sbatch}\n").chmod(0o755)
    launch = slurm().launch_script(JobSpec("probe", "", "", minutes=1), "id")
    output = LocalRemote().run(f"folder=$PWD; withdraw() {{ :; }}\n{launch}")
    record = tmp_path / "scheduler-id"
    assert (record.read_text() if record.exists() else None, bool(output.section("refused"))) == (
        recorded,
        refused,
    )


@pytest.mark.parametrize(
    ("queue", "folder", "state"),
    [
        ("7|PENDING|Priority|j\nanswered", "age=9999 accepted=yes", "waiting"),
        ("7|SOME_NEW_STATE|None|j\nanswered", "age=9999 started=yes", "running"),
        ("7|FAILED|NonZeroExitCode|j\n8|RUNNING|None|j\nanswered", "age=9 started=yes", "running"),
        ("7|COMPLETED|None|j\nanswered", "age=9 started=yes", "running"),
        ("7|TIMEOUT|TimeLimit|j\nanswered", "age=9 started=yes", "lost"),
        ("answered", "age=9999 started=yes", "lost"),
        ("answered", "age=9999 exit=0", "exited"),
        ("answered", "age=60", "waiting"),
        ("", "age=9999 started=yes", "running"),
    ],
)
def test_a_job_with_no_exit_record_is_never_finished_and_a_failed_query_changes_nothing(queue, folder, state):
    sections = {
        "": "",
        "squeue": re.sub(r"(\d)\|(\w+)\|(\w+)\|", r"\1|me|gpu|\2|0:00|5:00|N/A||N/A|\3|run.sh|", queue),
        "job j": "exit=\n" + folder.replace(" ", "\n"),
        "node j": "",
        "result j": "",
        "log j": "",
    }
    sections["job.json j"] = '{"format": 1, "scheduler": "slurm"}'
    assert parse_jobs(Output(0, tuple(sections.items()), ""))["j"].state == state


DF = "Filesystem 1024-blocks Used Available Capacity Mounted on\nnfs:/export/home 9000000000 1 8000000000 1% /home\n"


@pytest.mark.parametrize(
    ("inodes", "quota", "free"),
    [
        ("nfs:/export/home 0 0 0 - /home", "", (8000000000 * 1024, None)),
        ("nfs:/export/home 900 100 800 12% /home", "/dev/other 1 2 3 1 2 3", (8000000000 * 1024, 800)),
        ("", "nfs:/export/home 1048576 3145728 4194304    900 1000 0", (2 * GIB, 100)),
        ("", "nfs:/export/home 5000000* 3145728 4194304 6days 900 0 0", (0, None)),
        ("", "  /home/me\n   0 0 1048576 - 10 0 30000 -", (GIB, 29990)),
    ],
)
def test_room_is_the_least_of_disk_and_quota(inodes, quota, free):
    disk = parse_disk("/home/me", True, DF, inodes, quota)
    assert (disk.free_bytes, disk.free_files) == free
