"""What the agent reads on a node: event files, /proc, cgroups and nvidia-smi."""

import math
import struct
import tempfile
from pathlib import Path
from unittest.mock import patch

from hypothesis import example, given, settings
from hypothesis import strategies as st
from tensorboard.compat.proto.event_pb2 import Event

from provision_agent import processes
from provision_agent.collectors import host
from provision_agent.collectors.host import cgroup_memory, memory_cgroup
from provision_agent.collectors.smi import Smi
from provision_agent.readings import Readings, rows
from provision_agent.training.files import JobFiles
from provision_agent.training.tensorboard import TensorBoardReader, scalars_of
from tests.properties.damage import SQUARED, as_bytes, damaged

CARD = "0, GPU-1, 550.90.07, 50, 1024, 2048, 40, 70.5, [N/A], 1410, 0, Tesla T4"


def event(moment, step, values, as_tensors=False):
    def holding(value):
        return (
            {"tensor": {"dtype": "DT_DOUBLE", "double_val": [value]}}
            if as_tensors
            else {"simple_value": value}
        )

    summary = {"value": [{"tag": tag, **holding(value)} for tag, value in values.items()]}
    return Event(wall_time=moment, step=step, summary=summary).SerializeToString()


@given(
    st.integers(-(2**63), 2**63 - 1),
    st.dictionaries(st.text(min_size=1, max_size=6), st.floats(width=32, allow_nan=False), max_size=3),
    st.booleans(),
)
@example(-1, {}, False)
def test_an_event_reads_as_tensorboard_wrote_it(step, values, as_tensors):
    moment, found_step, found = scalars_of(event(1.5, step, values, as_tensors))
    assert (moment, found_step, found.keys()) == (1.5, step, values.keys())
    assert all(math.isclose(found[tag], values[tag], rel_tol=1e-6) for tag in values)


@given(st.integers(0, 30), st.integers(0, 3), st.binary(max_size=6))
@example(9, 2, b"\x12\x01a")  # its step is text
def test_a_damaged_event_costs_only_itself(at, cut, insertion):
    first, second = event(1.5, 1, {"a": 0.5}), event(2.5, 2, {"b": 0.25})
    events = [first[:at] + insertion + first[at + cut :], second]
    with tempfile.TemporaryDirectory() as folder:
        framed = (struct.pack("<QI", len(each), 0) + each + bytes(4) for each in events)
        Path(folder, "events.out.tfevents.1").write_bytes(b"".join(framed))
        steps = [values for _, values, _ in TensorBoardReader(JobFiles([folder], 0)).read(is_last=True)]
    assert any(values.get("b") == 0.25 for values in steps)
    assert all(isinstance(value, int | float) for values in steps for value in values.values())


@given(st.integers(0, 2**63), st.integers(0, 2**63), st.booleans(), damaged("file 3\nslab: 4 kB"))
def test_a_jobs_memory_is_found_under_either_kind_of_cgroup(private, shared, is_v2, other_lines):
    listing = "0::/slurm/job_7/step_0/task_0\n" if is_v2 else "5:cpu:/a\n4:memory:/slurm/job_7/step_0\n0::/\n"
    folder = Path("slurm/job_7" if is_v2 else "memory/slurm/job_7")
    folder.mkdir(parents=True, exist_ok=True)
    stat = f"anon {private}\nshmem {shared}" if is_v2 else f"total_rss {private}\ntotal_shmem {shared}"
    (folder / "memory.stat").write_bytes(as_bytes(f"{other_lines}\n{stat}\n"))
    assert cgroup_memory(memory_cgroup(listing, Path())) == private + shared


@given(
    st.dictionaries(
        st.sampled_from(["eth0", "enp1s0f0.12", "ib0", "lo", "docker0", "veth1a", "bond0"]),
        st.tuples(st.integers(0, 2**48), st.integers(0, 2**48)),
    ),
    st.dictionaries(
        st.sampled_from(["sda", "sda1", "nvme0n1", "nvme0n1p2", "dm-0", "loop3"]), st.integers(0, 2**40)
    ),
    st.sampled_from(["", "   "]),
)
def test_a_nodes_traffic_is_counted_once_on_its_real_devices(interfaces, disks, gap):
    files = {
        "/proc/stat": "cpu  1 2 3 4 5 6 7 8 0 0\ncpu0 1 2 3 4 5 6 7 8 0 0\n",
        "/proc/meminfo": "MemTotal:  900 kB\nMemFree:  100 kB\nMemAvailable:  600 kB\n",
        "/proc/net/dev": "Inter-| Receive | Transmit\n face |bytes packets\n"
        + "".join(
            f"{name:>6}:{gap}{got} 1 0 0 0 0 0 0 {sent} 1 0 0\n" for name, (got, sent) in interfaces.items()
        ),
        "/proc/diskstats": "".join(f"   8  0 {name} 1 2 {size} 4 5 6 7 8\n" for name, size in disks.items()),
    }
    with patch.object(host, "read", lambda path: files.get(path, "0").encode()):
        host._read_node(readings := Readings())
    found = {name: value for name, _, value in rows(readings.tables())}
    real = [interfaces.get(name, (0, 0)) for name in ("eth0", "enp1s0f0.12", "ib0")]
    assert found["node_network_receive_bytes_total"] == sum(got for got, _ in real)
    assert found["node_network_transmit_bytes_total"] == sum(sent for _, sent in real)
    assert found.get("node_disk_read_bytes_total", 0) == 512 * (disks.get("sda", 0) + disks.get("nvme0n1", 0))
    assert found["node_memory_used_bytes"] == 300 * 1024


@given(st.binary(max_size=15))
@example(b"a) R 1 (b")
def test_no_name_of_a_process_changes_its_parent(name):
    with patch.object(processes, "read", lambda _: b"7 (" + name + b") S 42 7 7"):
        assert processes.status(7)[:2] == [b"S", b"42"]


def test_no_line_from_nvidia_smi_costs_another_card_its_readings(write, monkeypatch, tmp_path):
    write("bin/nvidia-smi", "#!/bin/sh\nexec /bin/cat said\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    @settings(max_examples=40)
    @given(damaged(CARD))
    @example(SQUARED + CARD[1:])
    def check(line):
        write("said", as_bytes(f"{line}\n7{CARD[1:]}\n"))
        found = {
            name: value for name, labels, value in rows(Smi().read(True).tables()) if labels.get("gpu") == "7"
        }
        assert (found["gpu_utilization_ratio"], found["gpu_memory_used_bytes"]) == (0.5, 1 << 30)
        assert "gpu_power_limit_watts" not in found

    check()
