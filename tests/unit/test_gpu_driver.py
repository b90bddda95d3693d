"""The real agent and NVIDIA's real bindings, over a simulated driver that misbehaves as real ones do."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from provision.health.checks.gpu import check_gpus
from provision.metrics.cache import SpoolCache
from provision.metrics.snapshot import ClusterSnapshot
from provision_agent.collectors.gpu import Activity
from provision_agent.faults import faults_of
from provision_agent.readings import Readings, rows
from tests.conftest import skip_or_fail
from tests.lab import gpus
from tests.lab.machines import HERE

A100, GTX = gpus.CARDS["a100"], gpus.CARDS["gtx1060"]
MIB = 1 << 20
# Takes a reading for each line that it is sent. The pause outlasts the simulated driver's cache.
READER = """
import json, sys, time
from provision_agent.collectors.gpu import Driver
driver = Driver()
for _ in sys.stdin:
    time.sleep(0.06)
    while (tables := driver.read(thorough=True)) is None:
        time.sleep(0.05)
    print(json.dumps(tables), flush=True)
"""


def uuid(index, kind="GPU"):
    return f"{kind}-00000000-0000-0000-0000-{index:012}"


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    if sys.platform != "linux" or not shutil.which("gcc"):
        skip_or_fail("the simulated driver needs Linux and gcc")
    folder = tmp_path_factory.mktemp("driver")
    for name, flags in (("new", []), ("old", ["-DBEFORE_510"]), ("stubs", ["-DSTUB"])):
        (folder / name).mkdir()
        gpus.compile_library("nvml.c", folder / name / "libnvidia-ml.so.1", *flags)
    gpus.compile_library("cuda.c", folder / "new" / "libcuda.so.1", "-DVERSION=13000")
    return folder


class Node:
    def __init__(self, folder, libraries, cards, extras, visible, driver, variables):
        self.folder, self._reader = folder, None
        (folder / "spool").mkdir()
        lines = [
            f"{uuid(index)} {card.utilization} {card.used_mib} {card.memory_mib} {card.celsius} {card.watts} "
            f"{card.capability} {card.pci_id} {card.name}\n"
            for index, card in enumerate(cards)
        ]
        (folder / "state").write_text(f"{cards[0].driver} {cards[0].fault}\n{''.join(lines)}")
        self.change(extras)
        self.environment = {
            "PATH": str(HERE / "driver"),
            "LD_LIBRARY_PATH": str(libraries / driver),
            "LAB_GPU_STATE": str(folder / "state"),
            "PROVISION_SPOOL": str(folder / "spool"),
            "SLURMD_NODENAME": "n",
            **({} if visible is None else {"CUDA_VISIBLE_DEVICES": visible}),
            **variables,
        }

    def change(self, extras):
        gpus.write_extras(self.folder / "state", extras)

    def start(self, *arguments, **variables):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, *arguments], env=self.environment | variables, **pipes)

    def read(self):
        self._reader = self._reader or self.start("-c", READER)
        print(file=self._reader.stdin, flush=True)
        self.tables = json.loads(self._reader.stdout.readline())
        return self

    def __getitem__(self, metric):
        """By GPU."""
        return {labels.get("gpu"): value for name, labels, value in rows(self.tables) if name == metric}

    @property
    def faults(self):
        return {(each.check, each.status, each.gpu) for each in faults_of(rows(self.tables))}

    @property
    def idle_s(self):
        """If it stays like this for an hour."""
        activity = Activity()
        for moment in (0, 3600):
            activity.note(self.tables, moment, Readings())
        return activity.idle_s

    def preflight(self):
        settings = json.dumps({"gpus": 1, "interval_s": 0.2, "preflight": True})
        with self.start("-m", "provision_agent", str(os.getpid()), PROVISION_AGENT=settings) as agent:
            for _ in range(300):
                if (self.folder / "preflight-n").exists():
                    break
                with pytest.raises(subprocess.TimeoutExpired):
                    agent.wait(0.1)
        return (self.folder / "preflight-n").read_text().strip()

    def close(self):
        if self._reader:
            self._reader.communicate(timeout=20)


@pytest.fixture
def node(libraries, tmp_path):
    made = []

    def make(extras=None, cards=(A100, A100), visible="1", driver="new", **variables):
        made.append(Node(tmp_path, libraries, cards, extras or {}, visible, driver, variables))
        return made[0]

    yield make
    made[0].close()


@pytest.mark.parametrize(
    ("fault", "site", "words"),
    [
        ("mismatch", {}, "Driver/library version mismatch"),
        ("mismatch", {"PATH": ""}, "Driver/library version mismatch"),
        ("mismatch", {"driver": "none"}, "Driver/library version mismatch"),
        ("mismatch", {"visible": None}, "Driver/library version mismatch"),
        ("unloaded", {}, "couldn't communicate with the NVIDIA driver"),
        ("unloaded", {"PATH": ""}, "Driver Not Loaded"),
    ],
    ids=["mismatch", "no nvidia-smi", "no library", "no GPU named", "unloaded", "unloaded, no nvidia-smi"],
)
def test_the_preflight_refuses_a_driver_that_does_not_load(node, fault, site, words):
    verdict = node(cards=[replace(A100, fault=fault)] * 2, **site).preflight()
    assert verdict.startswith("bad - the driver does not load: ") and words in verdict


@pytest.mark.parametrize(
    ("fault", "site"),
    [("none", {"driver": "stubs"}), ("none", {"driver": "none", "PATH": ""}), ("unloaded", {"visible": ""})],
    ids=["the toolkit's stub", "nothing to ask", "a node that gives it no GPU"],
)
def test_the_preflight_blames_no_node_without_evidence(node, fault, site):
    assert node(cards=[replace(A100, fault=fault)] * 2, **site).preflight() == "sound"


def test_health_gives_the_drivers_own_words_once(node):
    broken = node(cards=[replace(A100, fault="mismatch")] * 2)
    broken.preflight()
    (cache := SpoolCache("lab", "/root")).prepare()
    cache.open("@n")
    shutil.copytree(broken.folder / "spool", cache.stream("@n").folder, dirs_exist_ok=True)
    (check,) = check_gpus(
        ClusterSnapshot("lab", [], {None: "/root"}, (broken.folder / "state").stat().st_mtime)
    )
    assert (check.name, check.status) == ("gpu_present", "critical")
    assert check.detail == "the driver does not load: Driver/library version mismatch"


@pytest.mark.parametrize("error", [999, 16, 15])
def test_a_card_that_fails_every_call_is_lost_until_it_answers(node, error):
    both = node(visible="0,1").read()
    before = {name for name, _, _ in rows(both.tables)}
    both.change({"1.error": error})
    assert both.read()["gpu_up"] == {"0": 1, "1": 0} and both.faults == {("gpu_present", "critical", "1")}
    both.change({})
    assert not both.read().faults
    assert {name for name, labels, _ in rows(both.tables) if labels.get("gpu") != "0"} == before


def test_the_preflight_refuses_a_card_that_was_dead_from_the_start(node):
    assert node({"1.error": 999}, visible=None).preflight().startswith("bad 1 GPU 1 ")


def test_a_card_that_may_not_be_read_is_not_lost(node):
    card = node().read()
    card.change({"error": 4})
    assert card.read()["gpu_up"] == {"1": 1} and not card["gpu_power_watts"]


@pytest.mark.parametrize("death", [{"0.lost": 1}, {"0.error": 999}])
def test_the_xid_of_a_lost_card_is_kept_and_so_are_its_neighbours(node, death):
    both = node(visible="0,1").read()
    both.change({**death, "0.xid": 79, "1.xid": 63})
    assert both.read()["gpu_xid_errors_total"] == {"0": 1, "1": 1}
    assert both.faults >= {("gpu_xid", "critical", "0"), ("gpu_xid", "warn", "1")}


each_way_to_name_an_instance = pytest.mark.parametrize(
    "visible", [uuid(1, "MIG"), "1"], ids=["UUID", "index"]
)


@each_way_to_name_an_instance
def test_under_mig_only_the_jobs_own_xids_and_the_whole_cards_count(node, visible):
    instance = node({"mig": 1}, visible=visible).read()
    events = [
        {"xid": 31, "xid_gpu_instance": 5, "xid_compute_instance": 0},
        {"xid": 94, "xid_gpu_instance": 5},
        {"xid": 13, "xid_gpu_instance": 3, "xid_compute_instance": 1},
        {"xid": 31},  # some program's, but whose is not said
        {"xid": 43, "xid_gpu_instance": 3, "xid_compute_instance": 0},
        {"xid": 48, "xid_gpu_instance": 3},
        {"xid": 79},
    ]
    for event in events:
        instance.change({"mig": 1, **event})
        instance.read()
    assert {labels["xid"] for _, labels, _ in rows(instance.tables) if "xid" in labels} == {"43", "48", "79"}


@each_way_to_name_an_instance
def test_under_mig_use_is_the_instances_and_never_the_cards(node, visible):
    instance = node({"mig": 1, "gpm": 1}, visible=visible).read().read()
    assert instance["gpu_sm_active_ratio"] == {"1": 0.02} and instance["gpu_temperature_celsius"] == {"1": 54}
    assert instance["gpu_memory_used_bytes"] == {"1": 100 * MIB}
    for shared in (
        "power_watts",
        "energy_joules_total",
        "pcie_receive_bytes_per_second",
        "nvlink_receive_bytes_total",
    ):
        assert not instance[f"gpu_{shared}"]


@pytest.mark.parametrize(
    "site",
    [
        {"visible": "1"},
        {"visible": uuid(1, "MIG"), "driver": "none", "cards": [A100]},
        {"visible": "MIG-other"},
    ],
    ids=["one of several", "nvidia-smi", "unknown to the driver"],
)
def test_an_instance_that_cannot_be_told_has_no_use_and_no_fault(node, site):
    instance = node({"mig": 2, "gpm": 1}, **site).read().read()
    assert not instance["gpu_memory_used_bytes"] and not instance["gpu_sm_active_ratio"]
    assert instance["job_visible_gpus"] == {None: 1}


def test_a_job_is_not_idle_while_one_of_its_gpus_cannot_say(node):
    mixed = node({"utilization": 0, "1.mig": 1}, visible=f"{uuid(0)},{uuid(1, 'MIG')}").read()
    assert mixed["gpu_up"] == {"0": 1, "1": 1} and mixed.idle_s == 0


SLOW_THEN_FAST = [replace(GTX, utilization=0), A100]


@pytest.mark.parametrize(
    ("site", "own", "idle_s"),
    [
        ({"LAB_CUDA_ORDER": "10"}, {"1"}, 0),
        ({"LAB_CUDA_ORDER": "10", "CUDA_DEVICE_ORDER": "FASTEST_FIRST"}, {"1"}, 0),
        ({"LAB_CUDA_ORDER": "10", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}, {"0"}, 3600),
        ({}, set(), 0),
        ({"driver": "none"}, set(), 0),
        ({"cards": [replace(A100, utilization=0), A100]}, {"0"}, 3600),
    ],
    ids=[
        "CUDA's default",
        "fastest first",
        "by bus",
        "CUDA does not say",
        "nvidia-smi",
        "cards of one model",
    ],
)
def test_an_index_is_counted_as_cuda_counts_it(node, site, own, idle_s):
    job = node(**{"cards": SLOW_THEN_FAST, "visible": "0", **site}).read()
    assert (set(job["gpu_up"]), job.idle_s, job["job_visible_gpus"]) == (own, idle_s, {None: 1})


def test_a_program_that_chooses_another_gpu_is_followed_there(node):
    job = node(
        {"1.pid": os.getpid()}, cards=SLOW_THEN_FAST, visible="0", CUDA_DEVICE_ORDER="PCI_BUS_ID"
    ).read()
    assert job.idle_s == 3600  # that process is somebody else's
    with job.start("-c", "import sys; sys.stdin.read()") as program:
        job.change({"1.pid": program.pid})
        assert job.read()["gpu_utilization_ratio"] == {"0": 0, "1": 0.37} and job.idle_s == 0


@pytest.mark.parametrize(("driver", "reserved_mib"), [("new", 400), ("old", 0)])
def test_what_the_driver_reserves_is_not_in_use(node, driver, reserved_mib):
    card = node({"reserved_mib": reserved_mib}, driver=driver).read()
    assert (card["gpu_memory_used_bytes"], card["gpu_memory_total_bytes"]) == (
        {"1": 512 * MIB},
        {"1": 40 << 30},
    )


@pytest.mark.parametrize(
    ("driver", "withdrawn", "celsius", "status"),
    [("new", 1, 54, None), ("new", 1, 87, "warn"), ("new", 1, 90, "critical"), ("old", 0, 90, "critical")],
)
def test_heat_is_judged_with_or_without_the_calls_that_are_being_withdrawn(
    node, driver, withdrawn, celsius, status
):
    cards = [replace(A100, celsius=celsius)] * 2
    card = node({"withdrawn": withdrawn, "throttle": 0x40}, cards=cards, driver=driver).read()
    assert card["gpu_slowdown_temperature_celsius"] == {"1": 89}
    heat = {("gpu_temperature", status, "1")} if status else set()
    assert card.faults == {("gpu_slowdown", "warn", "1"), *heat}
