"""`explain`: each cause's examples, whole logs, and the prefixes that they may come behind."""

import re
import time
from pathlib import Path

import pytest

from provision.config.schema import Env
from provision.jobs.diagnosis.causes import BY_NAME, HARMLESS, SIGNS, Kind
from provision.jobs.diagnosis.diagnose import NOTHING_WRONG, diagnose
from provision.jobs.diagnosis.explain import END_BYTES, START_BYTES
from tests.trust.conftest import plant_job, root  # noqa: F401

FAILURES = sorted(Path(__file__).parents[1].glob("failures/*/*.log"))
UNCAUGHT = 'Traceback (most recent call last):\n  File "fit.py", line 3, in <module>\n    main()\n'
CAUGHT = 'Traceback (most recent call last):\n  File "fit.py", line 9, in load\n    read(path)\n'
STEPS = "".join(f"step {n} loss 0.{99 - n}\n" for n in range(30))
OUT_OF_TIME = "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2027-01-01T00:00:00 DUE TO TIME LIMIT ***\n"
PREFIXES = [
    " 3: ",
    "[rank12]: ",
    "1: [rank1]: ",
    "[default0]:",
    "[1,2]<stderr>:",
    "gpu-07: ",
    "10.0.0.4: ",
    "\x1b[36m(TrainWorker pid=811, ip=10.0.0.4)\x1b[0m ",
    "(EngineCore_DP0 pid=90) ERROR 03-04 10:11:12 [core.py:708] ",
    "2027-03-04T10:11:12.123456Z ",
    "[2027-03-04 10:11:12] ",
    "2027-03-04 10:11:12,123 - fit - ERROR - ",
    "Mar  4 10:11:12 ",
    "\x1b[1;31m",
    "worker-0 | ",
    "trainer/0 [0]:",
    "nid0012.hsn.cm 3: ",
    "node-a stderr 10:11:12> ",
]


def behind(prefix, log):
    return "".join(prefix + line for line in log.splitlines(keepends=True))


@pytest.mark.parametrize("sign", SIGNS, ids=lambda sign: f"{sign.cause.name}: {sign.example[:30]}")
def test_each_sign_names_its_cause_in_its_example(sign):
    assert re.search(sign.pattern, sign.example, re.MULTILINE)
    for prefix in ("", *PREFIXES[:2]):
        found = diagnose(behind(prefix, sign.example))
        assert found.cause == sign.cause.name and sign.example.splitlines()[-1].strip() in found.evidence
    assert ("{}" in sign.cause.summary) == bool(re.compile(sign.pattern).groups)


def test_every_cause_has_an_example_and_every_root_says_what_it_explains():
    for cause in BY_NAME.values():
        kinds = {sign.kind for sign in SIGNS if sign.cause is cause}
        assert diagnose(cause.example).cause == cause.name if cause.example else kinds
        assert bool(cause.explains) == (Kind.ROOT in kinds)


@pytest.mark.parametrize(("pattern", "example"), HARMLESS.items())
def test_harmless_lines_are_never_blamed(pattern, example):
    assert re.search(pattern, example)
    assert diagnose(example) == NOTHING_WRONG


def test_advice_names_only_flags_and_settings_that_exist(cli):
    commands = (["submit"], [])
    known = {flag for each in commands for flag in re.findall(r"--[a-z-]+", cli(*each, "--help").stdout)}
    known |= {"--exclude", "--ntasks-per-node"}  # submit passes these to sbatch
    known |= {"--overlap"}  # srun's
    advice = " ".join(
        text for cause in BY_NAME.values() for text in (cause.advice, *cause.advice_for.values())
    )
    assert set(re.findall(r"--[a-z-]+", advice)) <= known
    assert set(re.findall(r"\benv\.(\w+)", advice)) <= set(Env.key_types())
    for command in set(re.findall(r"`provision ([a-z]+)", advice)):
        assert f"provision {command}" in cli(command, "--help").stdout


@pytest.mark.parametrize("path", FAILURES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_whole_log_has_the_cause_that_its_folder_names(cli, path):
    cause, log = path.parent.name, path.read_text(encoding="utf-8")
    assert cli("explain", path, "--json").json["cause"] == cause
    assert diagnose(behind("2027-03-04T10:11:12Z ", log)).cause == cause
    assert diagnose(log, "COMPLETED" if cause == "none" else "FAILED").cause == cause


@pytest.mark.parametrize("prefix", PREFIXES)
def test_a_traceback_is_seen_behind_a_prefix(prefix):
    for exception in ("KeyError: 'caption'", "StopIteration", "data.BadShard: 7", "cv2.error: 8"):
        found = diagnose(behind(prefix, f"{STEPS}{UNCAUGHT}{exception}\n"))
        assert found.summary == f"The program raised {exception}"


def test_the_rank_that_failed_first_is_blamed():
    first, second = (
        behind("[rank1]: ", f"{UNCAUGHT}KeyError: 1"),
        behind("[rank0]: ", f"{UNCAUGHT}OSError: 2"),
    )
    mixed = "\n".join(
        line for pair in zip(first.split("\n"), second.split("\n"), strict=True) for line in pair
    )
    assert diagnose(mixed).evidence == "[rank1]: KeyError: 1"


@pytest.mark.parametrize("state", [None, "RUNNING", "COMPLETED"])
def test_an_error_that_it_survived_is_shown_and_not_blamed(state):
    found = diagnose(f"{CAUGHT}OSError: image file is truncated\n{STEPS}", state)
    assert (found.cause, found.evidence) == ("none", "OSError: image file is truncated")
    assert "nothing to change" not in found.advice


@pytest.mark.parametrize(
    "error",
    [
        f"Exception ignored in: <function Loader.__del__>\n{CAUGHT}OSError: 9",
        behind("WARNING 03-04 10:11:12 [ops.py:20] ", f"{CAUGHT}OSError: 9"),
    ],
)
def test_a_traceback_that_is_only_a_warning_is_shown_and_not_blamed(error):
    found = diagnose(STEPS + error)
    assert (
        found.cause == "none" and "OSError: 9" in found.evidence and "nothing to change" not in found.advice
    )
    assert diagnose(STEPS + error, "FAILED").cause == "unknown"


@pytest.mark.parametrize("example", HARMLESS.values())
def test_harmless_words_do_not_hide_an_exception(example):
    assert diagnose(f"{UNCAUGHT}RuntimeError: {example}").cause != "none"


def test_a_traceback_that_breaks_off_is_an_error():
    assert diagnose(STEPS + UNCAUGHT).cause == "unknown"


def test_a_metric_that_is_called_error_is_none():
    log = "Test error: 0.12\nError: 0.3\nError rate: 4%\nMeanSquaredError: 0.2\nval MeanAbsoluteError: 1.5"
    assert diagnose(STEPS + log) == NOTHING_WRONG


def test_an_error_long_survived_does_not_explain_a_failure():
    log = f"{CAUGHT}RuntimeError: CUDA out of memory.\n{STEPS}"
    assert diagnose(log, "FAILED").cause == "unknown"
    assert diagnose(f"{log}Segmentation fault", "FAILED").cause == "crashed"


def test_buffered_output_after_a_traceback_does_not_hide_it():
    assert diagnose(f"{UNCAUGHT}KeyError: 1\n{STEPS}").cause == "python_exception"


def test_a_fault_of_the_set_up_is_blamed_only_for_what_it_can_cause():
    start = f"job.sh: line 2: module: command not found\n{UNCAUGHT}"
    assert diagnose(f"{start}ImportError: cannot import name 'a'").cause == "module_command_missing"
    found = diagnose(f"{start}ZeroDivisionError: division by zero")
    assert found.cause == "python_exception" and "no `module` command" in found.summary


@pytest.mark.parametrize("state", [None, "TIMEOUT"])
def test_more_time_is_not_advised_for_a_job_that_hung_after_an_error(state):
    error = behind("[rank1]: ", f"{UNCAUGHT}RuntimeError: CUDA out of memory.\n")
    hung = diagnose(STEPS + error + OUT_OF_TIME, state)
    assert hung.cause == "time_limit" and "GPU memory" in hung.summary and "--time" not in hung.advice
    assert "--time" in diagnose(STEPS + OUT_OF_TIME + error, state).advice


def test_an_earlier_attempt_is_not_blamed():
    log = f"{UNCAUGHT}KeyError: 1\nprovision: queueing again (1 of 2)\n"
    assert diagnose(log, "COMPLETED").cause == "none"
    for ending in (OUT_OF_TIME, OUT_OF_TIME.replace("TIME LIMIT", "JOB REQUEUE")):
        assert diagnose(f"{ending}{STEPS}{UNCAUGHT}KeyError: 1").cause == "python_exception"


def test_a_smoke_test_that_was_stopped_has_not_failed():
    stopped = "torch.distributed.elastic.multiprocessing.api.SignalException: Process 5 got signal: 15"
    log = f"{STEPS}{UNCAUGHT}{stopped}\nsrun: error: n1: task 0: Exited with exit code 1"
    assert diagnose(log, "COMPLETED").cause == "none"


@pytest.mark.parametrize(
    ("record", "wanted", "unwanted"),
    [
        ({"packages_from": "container"}, "image", "env.requirements"),
        ({"settings": {"container": "a.sif"}, "env": "a"}, "image", "env.requirements"),
        ({"packages_from": "lock"}, "update the lock file", "env.requirements"),
        ({"packages_from": "pyproject"}, "env.extras", "lock"),
        ({"packages_from": "requirements"}, "env.requirements", "image"),
        ({"env": None}, "does not manage", "image"),
    ],
)
def test_advice_for_a_missing_package_fits_the_jobs_environment(cli, root, record, wanted, unwanted):  # noqa: F811
    plant_job(root, log=f"{UNCAUGHT}ModuleNotFoundError: No module named 'einops'", status=1, **record)
    advice = cli("explain", "--json").json["advice"]
    assert wanted in advice and unwanted not in advice


@pytest.mark.parametrize(
    "unit",
    ["a", "a.", " ", "1", "[", "(", "a:", "Error: ", "Error: loss ", "loss ", "cuda ", "it/s, ", "requires "],
)
def test_no_long_line_is_slow(unit):
    line = (unit * 2000)[:1990]
    assert_quick("".join(f"{line}{n}\n" for n in range((START_BYTES + END_BYTES) // 2000)))


@pytest.mark.parametrize(
    "unit",
    ["OSError\n", "Killed\n", "{}: OSError\n", "OSError\nThe above exception was\n", "ml: not found\n"],
)
def test_no_run_of_errors_is_slow(unit):
    assert_quick("".join(unit.format(n) for n in range((START_BYTES + END_BYTES) // len(unit))))


def assert_quick(log):
    began = time.process_time()
    diagnose(log)
    assert time.process_time() - began < 10  # what is quadratic takes minutes
