"""What Slurm and a log say of a job."""

from types import SimpleNamespace

import pytest

from provision.core.jobs import JobStatus
from provision.jobs.diagnosis.diagnose import diagnose
from provision.metrics.results import last_printed, read_results_of
from provision.schedulers.slurm.availability import gpus_in_use
from provision.schedulers.slurm.squeue import parse_sacct, parse_squeue
from provision.ssh.remote import LocalRemote

TRACEBACK = 'Traceback (most recent call last):\n  File "fit.py", line 3, in <module>\n'
OOM = TRACEBACK + "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. "
OLD_DRIVER = (
    "UserWarning: CUDA initialization: The NVIDIA driver on your system is too old (found version 10020).\n"
)
OUT_OF_TIME = (
    "step 4[00:00.1] error: *** JOB 1 ON n1 CANCELLED AT 2027-01-01T00:00:00 DUE TO TIME LIMIT ***\n"
)


def test_the_queue_from_slurm_17_to_25():
    queue = parse_squeue(
        "CLUSTER: one\n"
        "5_[2-8:3%2]|u|p|PENDING|0:00|UNLIMITED|gpu:2||N/A|JobArrayTaskLimit|/a b/run.sh|x\n"
        "6|u|p|RUNNING|1-00:00:01|2-00:00:00|gres:gpu:1|n[01-02],m|17|None|(null)|lr=1|wd=2\n"
        "70000001+1|u|p|RUNNING|INVALID|5:00|gres/gpu:h100:4|n02|17|None|/run.sh|het\n"
        "8|u|p|PENDING|0:00|5:00|N/A||N/A|ReqNodeNotAvail, Reserved for maintenance|/run.sh|y\n"
        "answered"
    )
    assert [(each.job_number, each.gpus_per_node, each.name) for each in queue] == [
        ("5", 2, "x"),
        ("6", 1, "lr=1|wd=2"),
        ("70000001", 4, "het"),
        ("8", 0, "y"),
    ]
    assert queue[0].tasks == {2, 5, 8} and "before maintenance" in str(queue[3].status)
    assert gpus_in_use("", queue) == {"n01": {None: 1}, "n02": {None: 5}, "m": {None: 1}}
    assert parse_squeue("slurm_load_jobs error: Unable to contact slurm controller") is None


def test_sacct():
    said = "1|CANCELLED by 7|0:0\n2|REQUEUED|0:0\n2|FAILED|0:9\n3_1|COMPLETED|0:0\n3_1.0|OUT_OF_MEMORY|0:125"
    assert parse_sacct(said) == {
        "1": JobStatus("CANCELLED", None),
        "2": JobStatus("FAILED", 137),
        "3_1": JobStatus("OUT_OF_MEMORY", None),
    }
    assert parse_sacct("Slurm accounting storage is disabled") == {}


@pytest.mark.parametrize(
    ("log", "state", "cause"),
    [
        (OOM, None, "gpu_out_of_memory"),
        (f"{OOM}\n{TRACEBACK}KeyError: 'lr'", "FAILED", "python_exception"),
        (f"{OOM}\n{TRACEBACK}torch.distributed.elastic.ChildFailedError: ", "FAILED", "gpu_out_of_memory"),
        (f"{OOM}\n{TRACEBACK}elastic.SignalException: got signal: 15", "FAILED", "gpu_out_of_memory"),
        (OOM, "COMPLETED", "gpu_out_of_memory"),
        (f"{OLD_DRIVER}done", "COMPLETED", "driver_too_old"),
        (
            f"{TRACEBACK}RuntimeError: CUDA error: no kernel image is available",
            None,
            "torch_build_lacks_gpu_architecture",
        ),
        (
            f"s: line 2: module: command not found\n{TRACEBACK}ModuleNotFoundError: No module named 'x'",
            None,
            "module_command_missing",
        ),
        ("error: Detected 1 oom_kill event in StepId=4.batch.", None, "host_out_of_memory"),
        (OUT_OF_TIME, None, "time_limit"),
        (f"{OUT_OF_TIME}finished", "COMPLETED", "none"),
        (f"{OUT_OF_TIME}fit.py: error: unrecognized arguments: --x", "FAILED", "bad_arguments"),
        ("job.sh: line 9: exec: pyton: not found", "FAILED", "command_not_found"),
        ("Using device: cpu\nloss 0.1", "COMPLETED", "ran_on_cpu"),
        ("GPU available: True\nloss: 0.3 | info: ok", None, "none"),
        ("epoch 3 loss=nan", "RUNNING", "loss_not_finite"),
        ("", "FAILED", "unknown"),
    ],
)
def test_causes(log, state, cause):
    assert diagnose(log, state).cause == cause


def test_a_gpu_that_someone_else_has_filled():
    shared = "Process 9 has 7.50 GiB memory in use. Including non-PyTorch memory, this process has 1.00 GiB"
    assert diagnose(OOM + shared).advice.startswith("Another process (9) holds 7.50 GiB")
    assert diagnose(OOM + "Process 9 has 7.50 GiB memory in use.").advice.startswith("Lower the batch size")


def test_the_last_printed_numbers():
    log = "12:30:01 Epoch: 1/9 loss: 2.5\n{'loss': 1e-3, 'val/acc': 0.75} norm=nan, torch: 2.7.1"
    assert last_printed(log) == {"loss": 0.001, "val/acc": 0.75, "norm": "nan"}


@pytest.mark.parametrize(("lines", "shift"), [(1, 0), *((200, shift) for shift in range(0, 16, 3))])
def test_the_end_of_a_long_log_gives_no_part_of_a_name(tmp_path, lines, shift):
    (log := tmp_path / "log").write_text("grad_norm: 1.25\n" * lines + " " * shift)
    job = SimpleNamespace(id=tmp_path.name, began=1, folder=str(tmp_path), log=lambda: str(log), home=None)
    tracker = SimpleNamespace(remote_at=lambda _: LocalRemote())
    assert read_results_of(tracker, [job]) == {job.id: {"grad_norm": 1.25}}


@pytest.mark.parametrize("start", [b"", b"\0" * 4096])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_log_file_is_read_whatever_its_encoding_or_holes(cli, write, start, encoding):
    log = write("job.log", start + "step 1\nRuntimeError: CUDA out of memory.\n".encode(encoding))
    assert cli("explain", log, "--json").json["cause"] == "gpu_out_of_memory"
