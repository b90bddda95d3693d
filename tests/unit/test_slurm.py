import re

import pytest

from provision.cluster.facts.disk import GIB, parse_disk
from provision.config.settings import load_settings
from provision.core import records
from provision.core.jobs import Resources
from provision.core.layout import Layout
from provision.core.ui import UI
from provision.jobs.ledger import parse_ledger
from provision.jobs.setup import SetupRequest, small
from provision.schedulers.base import SchedulerContext
from provision.schedulers.slurm.options import as_words
from provision.schedulers.slurm.scheduler import Slurm
from provision.schedulers.slurm.sinfo import parse_gres
from provision.ssh.remote import LocalRemote
from provision.ssh.script import Output
from provision.submit.request import Request

SINFO = """Welcome to the cluster | please read the news
c1|short*|idle|(null)|up|30:00|8|64000|(null)
a1|gpu|mixed-|gpu:a100:4(S:0-1),mps:400|up|1-00:00:00|8|64000|(null)
a1|debug|mixed-|gpu:a100:4(S:0-1),mps:400|up|1:00|8|64000|(null)
u1|gpu|idle~|gpu:2|up|1-00:00:00|8|64000|intel,v100
u2|gpu|allocated|gpu:2|up|1-00:00:00|8|64000|intel,v100
u3|gpu|idle|gpu:8|up|1-00:00:00|8|64000|amd
k1|gpu|drained*|gpu:k80:2|up|1-00:00:00|8|64000|(null)
"""


def slurm(**section):
    settings = load_settings("local", {"slurm": section})
    context = SchedulerContext(settings, None, LocalRemote(), UI(), Layout("/root"))
    return Slurm(context, Output(0, (("sinfo", SINFO),), ""))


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
    assert (scheduler.partition, scheduler.partitions.for_cpus) == ("gpu", "short")
    assert [(pool.nodes, pool.gpu_type, pool.hints, pool.avoid) for pool in scheduler.pools()] == [
        (("a1",), "a100", ("a100",), ()),
        (("u1", "u2"), None, ("intel", "v100"), ("a1", "u3")),
        (("u3",), None, ("amd",), ("a1", "u1", "u2")),
    ]


def test_options_keep_within_the_partitions_limit():
    scheduler = slurm(partition="debug", account="lab1", options=["-C fast", "--comment=two words"])
    spec = SetupRequest("proof", "", "", small(10), scheduler.pools()[0]).spec(scheduler)
    options = as_words(spec.allocation.options)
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
    launch = slurm().directives(SetupRequest("probe", "", "", small(1)).spec(slurm())).command
    output = LocalRemote().run(f"folder=$PWD; withdraw() {{ :; }}\n{launch}")
    record = tmp_path / "scheduler-id"
    assert (record.read_text() if record.exists() else None, bool(output.section("refused"))) == (
        recorded,
        refused,
    )


BEGUN = "scheduler-id:7 attempt-0/notes:began=1"


@pytest.mark.parametrize(
    ("queue", "files", "state"),
    [
        ("7|PENDING|Priority|j\nanswered", "scheduler-id:7", "PENDING"),
        ("7|SOME_NEW_STATE|None|j\nanswered", BEGUN, "SOME_NEW_STATE"),
        ("7|FAILED|NonZeroExitCode|j\n8|RUNNING|None|j\nanswered", BEGUN, "RUNNING"),
        ("7|COMPLETED|None|j\nanswered", BEGUN, "RUNNING"),
        ("7|TIMEOUT|TimeLimit|j\nanswered", BEGUN, "TIMEOUT"),
        ("answered", BEGUN, "FAILED"),
        ("answered", "attempt-0/exit:0", "COMPLETED"),
        ("answered", "", "PENDING"),
        ("", BEGUN, "RUNNING"),
    ],
)
def test_a_job_with_no_exit_record_is_never_finished_and_a_failed_query_changes_nothing(queue, files, state):
    record = 'job.json:{"format": 1, "kind": "proof", "scheduler": "slurm"}'
    sections = {
        "squeue": re.sub(
            r"(\d)\|(\w+)\|(\w+)\|", r"\1|me|gpu|\2|0:00|5:00|N/A||N/A|\3|/r/jobs/j/run.sh|", queue
        ),
        "files": "\n".join(f"j/{line}" for line in [record, *files.split()]),
        "new": "./j/job.json",
    }
    (job,) = parse_ledger(Output(0, tuple(sections.items()), ""), None)
    assert (job.state, job.is_over) == (state, state in ("TIMEOUT", "FAILED", "COMPLETED"))


@pytest.mark.parametrize("scheduler", ["slurm", "direct"])
def test_a_record_that_has_only_sbatchs_options_gives_its_resources(scheduler):
    options = {
        "time": "1-00:00:00",
        "mem": "64G",
        "cpus-per-task": "8",
        "constraint": "a100",
        "job-name": "fit",
    }
    record = dict.fromkeys(["name", "command", "subfolder", "log", "error_log"], "") | dict.fromkeys(
        ["node", "array", "env", "project", "script_folder"]
    )
    record |= {"kind": "user", "scheduler": scheduler, "created": 0, "gpus": 2, "options": options}
    record["request"] = {"command": ["true"], "options": options, "gpus": 2, "gpu_type": "a100", "node": None}
    (job,) = parse_ledger(Output(0, (("files", f"j/job.json:{records.encode(record)}"),), ""), None)
    assert (job.resources.time_s, job.resources.gpus) == (86400, 2)
    assert Request.from_record(job.record["request"]) == Request(
        ["true"], name="fit", resources=Resources(2, "a100", 8, 65536, 86400, extra=["--constraint=a100"])
    )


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
