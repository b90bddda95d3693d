import re
import shlex
from dataclasses import replace
from types import SimpleNamespace

import pytest

from provision.api.requests import request_from
from provision.cluster import gpu_sizes
from provision.config.settings import load_settings
from provision.core import units
from provision.core.errors import UsageError
from provision.core.gpu_memory import nominal_mib, possible_sizes_mib, probed_sizes_mib
from provision.core.jobs import JobSpec, Resources
from provision.core.layout import Layout
from provision.core.ui import UI
from provision.schedulers.base import SchedulerContext, WaitingJob
from provision.schedulers.direct.nodes import parse_bare_node
from provision.schedulers.slurm.scheduler import Slurm
from provision.schedulers.syntax import read_allocation
from provision.ssh.script import Output
from provision.submit.advice import next_size
from provision.submit.placement import Placement
from provision_agent.supervisor.schedulers.slurm import SlurmSupervisor

G, NOW = 1024, 1_800_000_000
SINFO = """t1|gpu*|idle|gpu:t4:4|up|1-00:00:00|32|256000|(null)
t2|gpu*|idle|gpu:t4:4|up|1-00:00:00|32|256000|(null)
l1|gpu*|idle|gpu:l4:4|up|1-00:00:00|32|256000|(null)
a1|big|idle|gpu:a100:4|up|3-00:00:00|32|256000|a100_40gb
a1|debug|idle|gpu:a100:4|up|30:00|32|256000|a100_40gb
a2|big|idle|gpu:a100:4|up|3-00:00:00|32|256000|a100_80gb
m1|mig|idle|gpu:1g.10gb:4,gpu:3g.40gb:1|up|1-00:00:00|32|256000|a100
u1|old|idle|gpu:2|up|1-00:00:00|32|256000|intel,v100
c1|cpu|idle|(null)|up|1-00:00:00|32|256000|(null)
"""


class Site:
    """Answers for sbatch, which refuses what matches `barred`."""

    name = "login"

    def __init__(self, barred, sections):
        self.barred, self.sections, self.calls = barred, sections, 0

    def run(self, body, timeout=None):
        self.calls += 1
        if not (listed := re.search(r"(?m)^REQUESTS=(.*)", body)):
            return Output(0, tuple(self.sections.items()), "")
        answers = [
            "1\nsbatch: error: Access denied"
            if re.search(self.barred, request)
            else f"0\nsbatch: Job 1 to start at {NOW} using 1 processors on nodes n1"
            for request in shlex.split(shlex.split(listed[1])[0])
        ]
        return Output(0, tuple((f"test {n}", text) for n, text in enumerate(answers)), "")


def cluster(sinfo=SINFO, barred="never", probes=(), excluded=(), sections=None, **playbook):
    settings = load_settings("local", playbook)
    context = SchedulerContext(settings, None, Site(barred, sections or {}), UI(), Layout("/r"))
    scheduler = Slurm(
        replace(context, excluded=dict.fromkeys(excluded, "")), Output(0, (("sinfo", sinfo),), "")
    )
    return SimpleNamespace(
        settings=settings,
        scheduler=scheduler,
        site=SimpleNamespace(login=SimpleNamespace(time=NOW)),
        setup_jobs=SimpleNamespace(by_key=dict(enumerate(probes))),
    )


def probe(node, gpu_type, result, age_s=0):
    facts = f"slurm_node={node}\nnode={node}.site\nos=Linux\narch=x86_64\nsystem=2.28\ntime={NOW - age_s}"
    record = {"kind": "probe", "resources": {"gpu_type": gpu_type}}
    return SimpleNamespace(record=record, node_facts=facts, result=result)


def allocate(site, gigabytes, trial_s=0, **asked):
    resources = Resources(gpu_memory_mib=gigabytes and gigabytes * G, **asked)
    return Placement(site, resources, trial_s=trial_s, dry_run=True).allocate()


def asks(site, gigabytes, **asked):
    """What sbatch is given, after the site's rules."""
    spec = JobSpec("j", "j", "/j", "/j", allocate(site, gigabytes, **asked))
    options = dict(re.findall(r"--([\w-]+)=(\S+)", "\n".join(site.scheduler.directives(spec).header)))
    return options.get("partition"), options.get("gres"), options.get("exclude")


@pytest.mark.parametrize(
    ("reported", "sold_as"),
    [(22731, 24), (23028, 24), (24564, 24), (81559, 80), (15109, 16), (11441, 12), (11264, 11), (46068, 48)],
)
def test_a_card_counts_as_the_size_that_it_is_sold_as(reported, sold_as):
    assert nominal_mib(reported) == sold_as * G


@pytest.mark.parametrize(
    ("gpu_type", "features", "sizes"),
    [
        ("a10", "", {24}),
        ("a100", "", {40, 64, 80}),
        ("a100", "a100_80gb,ib", {80}),
        ("a100", "vram40", {40}),
        ("a100-80", "", {80}),
        ("nvidia_a100-sxm4-80gb", "", {80}),
        ("nvidia_a100_80gb_pcie", "", {80}),
        ("nvidia_h100_80gb_hbm3_1g.10gb", "", {10}),
        ("1g.10gb", "a100_80gb", {10}),
        ("a100_20gb", "", {20}),
        ("gh200_480gb", "", {96}),
        ("rtx_3090", "", {24}),
        (None, "intel,v100,32gb", {16, 32}),
        (None, "GPU_SKU:V100_SXM2,GPU_MEM:32GB", {32}),
        (None, "amd,512gb,rack12", set()),
        ("a100_mig", "", set()),
        ("a100_1g", "a100", set()),
        ("a100", "mig", set()),
        ("t4", "a100", set()),
        ("ampere", "", set()),
    ],
)
def test_a_name_gives_only_the_sizes_that_it_can_mean(gpu_type, features, sizes):
    assert possible_sizes_mib(gpu_type, features.split(",")) == {size * G for size in sizes}


@pytest.mark.parametrize("size", ["24", 24, "24000", "0G", "", "lots", "-1G", "24 gigs"])
def test_a_size_with_no_unit_or_no_sense_is_refused(size, tmp_path):
    with pytest.raises(UsageError, match=r"--gpu-memory: .*24G"):
        request_from(["true"], {"gpu_memory": size}, tmp_path, UI())
    with pytest.raises(UsageError, match=r"job\.gpu_memory: "):
        load_settings("local", {"job": {"gpu_memory": str(size) or "1"}})


def test_a_list_of_nodes_is_short_and_reads_back():
    names = ["g08", "g09", "g10", "g12", "g9", "head", "r1n1", "r1n2"]
    assert units.node_list(names) == "head,g[08-10,12],g9,r1n[1-2]"
    assert sorted(units.expand_nodes(units.split_node_list(units.node_list(names)))) == names


@pytest.mark.parametrize(
    ("gigabytes", "asked", "request_"),
    [
        (24, {}, ("big,gpu", "gpu:1", "m1,t[1-2],u1")),
        (16, {}, ("big,gpu,old", "gpu:1", "m1")),
        (80, {}, ("big", "gpu:a100:1", "a1")),
        (24, {"time_s": 600}, ("big,debug,gpu", "gpu:1", "m1,t[1-2],u1")),
        (24, {"time_s": 2 * 86400}, ("big", "gpu:a100:1", None)),
        (24, {"partition": "mig"}, ("mig", "gpu:3g.40gb:1", None)),
        (10, {"partition": "mig"}, ("mig", "gpu:1", "a[1-2],l1,t[1-2],u1")),
        (16, {"gpus": 3}, ("big,gpu", "gpu:3", "m1,u1")),
        (48, {"gpu_type": "a100"}, ("big", "gpu:a100:1", "a1")),
        (80, {"extra": ["--exclude=c1"]}, ("big", "gpu:a100:1", "c1,a1")),
        (80, {"trial_s": 60}, ("debug", None, None)),
        (40, {"trial_s": 60}, ("debug", "gpu:a100:1", None)),
    ],
)
def test_one_request_reaches_what_is_large_enough_and_nothing_else(gigabytes, asked, request_):
    assert asks(cluster(), gigabytes, **asked) == request_


@pytest.mark.parametrize(
    ("site", "request_"),
    [
        ({"barred": "partition=big"}, ("gpu", "gpu:1", "a[1-2],m1,t[1-2],u1")),
        ({"barred": r"partition=\w+,"}, ("gpu", "gpu:1", "a[1-2],m1,t[1-2],u1")),
        ({"barred": "partition=(big|gpu)"}, ("mig", "gpu:3g.40gb:1", None)),
        ({"slurm": {"typed_gpus": "true"}}, ("big", "gpu:a100:1", None)),
        ({"slurm": {"omit": ["partition"]}}, (None, "gpu:a100:1", None)),
        ({"slurm": {"omit": ["exclude"]}}, ("big", "gpu:1", None)),
        ({"barred": "exclude"}, ("big", "gpu:1", None)),
        ({"excluded": ["l1"]}, ("big,gpu", "gpu:1", "m1,t[1-2],u1,l1")),
    ],
)
def test_the_guarantee_holds_under_a_sites_rules(site, request_):
    assert asks(cluster(**site), 24) == request_


@pytest.mark.parametrize(
    ("gigabytes", "asked", "said"),
    [
        (96, {}, "no GPU on local is known to have 96G"),
        (24, {"partition": "old"}, "old has no GPU with 24G"),
        (24, {"node": "t1"}, "t1 has no GPU with 24G"),
        (10, {"partition": "mig", "gpus": 2}, "no node has 2 whole GPUs"),
        (24, {"time_s": 9 * 86400}, "over the limit of 3-00:00:00"),
        (24, {"gpu_type": "t4"}, "no t4 on local"),
    ],
)
def test_what_fits_nowhere_is_refused(gigabytes, asked, said):
    with pytest.raises(UsageError, match=said):
        allocate(cluster(), gigabytes, **asked)


def test_the_default_is_for_jobs_with_a_gpu_and_what_is_left_out_is_named():
    site = cluster(job={"gpu_memory": "24G"})
    assert allocate(site, None, gpus=0).resources.partition == "gpu"
    assert allocate(site, None).warnings == [
        "3g.40gb is left out, since one job cannot ask for both; --gpu-type chooses it",
        "v100 (16G+) would be probed first",
    ]


@pytest.mark.parametrize(
    ("probes", "node", "sizes"),
    [
        ([probe("u1", None, "memory=32510\n")], "u1", [{32}]),
        ([probe("u1", None, "memory=32510\nmemory=16160\n")], "u1", [{16}]),
        ([probe("u1", None, "memory=32510\n", age_s=10**7)], "u1", [{16, 32}]),
        ([probe("u1", None, "")], "u1", [{16, 32}]),
        ([probe("a2", "a100", "memory=81920\n")], "a1", [{40}]),
        ([probe("a2", "a100", "memory=[N/A]\n  MIG 2g.20gb Device 0: (UUID: MIG-1)\n")], "a2", [{20}]),
        ([probe("m1", "1g.10gb", "memory=81920\n")], "m1", [{10}, {40}]),
    ],
)
def test_a_probe_speaks_for_the_nodes_that_are_like_its_own(probes, node, sizes):
    found = [
        each.sizes_mib for each in gpu_sizes.sized_pools(cluster(probes=probes)) if node in each.pool.nodes
    ]
    assert found == [{size * G for size in each} for each in sizes]
    assert probed_sizes_mib("memory=0\nmemory=[Insufficient Permissions]") == set()


def test_a_bare_card_under_mig_counts_as_its_slice():
    cards = "0|0|81920|0||NVIDIA A100\n1|0|81920|0||NVIDIA A100\n2|0|0|0||Old"
    listed = "GPU 0: NVIDIA A100 (UUID: GPU-0)\n  MIG 1g.10gb Device 0: (UUID: MIG-0)\nGPU 1: NVIDIA A100 (UUID: GPU-1)"
    look = Output(0, (("gpus", cards), ("slices", listed)), "")
    node = parse_bare_node("n", look, look)
    assert [[card.index for card in node.fitting(None, size)] for size in (None, 10 * G, 24 * G)] == [
        [0, 1, 2],
        [0, 1],
        [1],
    ]


@pytest.mark.parametrize(
    ("node", "barred", "said"),
    [
        (
            "t1",
            "never",
            "It had 16G, and the next size here is 24G (l4): `provision rerun j --gpu-memory 24G`.",
        ),
        (
            "a1",
            "never",
            "It had 40G, and the next size here is 80G (a100): `provision rerun j --gpu-memory 80G`.",
        ),
        ("a1", "partition=big", "It had 40G, and no GPU that it could use on local has more."),
        ("u1", "never", None),
    ],
)
def test_the_next_size_is_one_that_the_user_can_have(node, barred, said):
    record = {"gpus": 1, "request": {"script": None}}
    job = SimpleNamespace(
        id="j", notes={"node": node}, record=record, resources=Resources(), asked_for=Resources()
    )
    assert next_size(cluster(barred=barred), job) == said


@pytest.mark.parametrize(
    ("idle", "planned", "barred", "changes"),
    [
        ("a1 30/2/0/32 0 gpu:a100:1(IDX:0)", "", "never", [Resources(cpus=2)]),
        ("a1 30/2/0/32 0 gpu:a100:1(IDX:0)", f"7|{NOW + 60}|a1", "never", [Resources(cpus=2)]),
        ("a1 30/2/0/32 0 gpu:a100:1(IDX:0)", f"9|{NOW + 60}|a[1-2]", "never", []),
        ("a1 30/2/0/32 250000 gpu:a100:1(IDX:0)", "", "never", []),
        ("a1 4/28/0/32 0 gpu:a100:4(IDX:0-3)", "", "never", []),
        ("a1 0/32/0/32 0 gpu:a100:0(IDX:N/A)", f"9|{NOW + 3700}|a[1-2]", "never", [Resources(time_s=3300)]),
        ("l1 0/32/0/32 0 gpu:l4:0", "", "never", [Resources(gpu_type="l4", partition="gpu", node="l1")]),
        ("l1 0/32/0/32 0 gpu:l4:0", "", "partition=gpu", []),
    ],
)
def test_a_change_is_suggested_only_if_there_is_room_for_it_now(idle, planned, barred, changes):
    options = {
        "partition": "big",
        "gres": "gpu:a100:1",
        "cpus-per-task": "8",
        "mem": "16G",
        "time": "4:00:00",
    }
    site = cluster(barred=barred, sections={"idle": idle, "planned": f"{planned}\nanswered", "now": str(NOW)})
    job = WaitingJob("7", read_allocation(options).resources, options)
    assert (
        site.scheduler.alternatives([job] * 3) == [changes] * 3 and site.scheduler.context.remote.calls <= 3
    )


@pytest.mark.parametrize(
    ("rule", "qos", "partitions"),
    [
        ("AllowAccounts=ALL AllowQos=ALL", None, "big,gpu"),
        ("AllowAccounts=rich", None, "gpu"),
        ("AllowAccounts=rich,Science", None, "big,gpu"),
        ("DenyAccounts=vision", None, "gpu"),
        ("AllowQos=high", None, "gpu"),
        ("AllowQos=long", None, "big,gpu"),
        ("DenyQos=long", "long", "gpu"),
    ],
)
def test_a_partition_that_is_closed_to_the_account_or_qos_is_left_out(rule, qos, partitions):
    sections = {
        "partitions": f"PartitionName=big {rule}",
        "accounts": "vision\nscience",
        "qos": "normal,long",
    }
    assert asks(cluster(sections=sections), 24, qos=qos)[0] == partitions


@pytest.mark.parametrize(
    ("fields", "updates"), [({"ExcNodeList": "t[1-2]"}, ["ExcNodeList=a1,t[1-2]"]), ({}, [])]
)
def test_a_move_off_a_bad_node_never_readmits_a_smaller_gpu(fields, updates):
    made = []
    supervisor = SimpleNamespace(
        _slurm=SimpleNamespace(fields=lambda: fields, requeue=lambda: True, update=made.append),
        _is_requeue_off=False,
        attempt=SimpleNamespace(noted_so_far=lambda note: ["a1"]),
        finish=lambda ending: None,
    )
    SlurmSupervisor.run_again(supervisor, elsewhere=True)
    assert made == updates
