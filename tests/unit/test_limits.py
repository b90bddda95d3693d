"""Oversized input meets the limit that docs/limits.md states, and is told so."""

import json
import signal
from pathlib import Path

import pytest

from provision.config.configuration import read_configuration
from provision.config.schema import Env
from provision.core.errors import UsageError
from provision.core.jobs import array_tasks
from provision.core.platform.system import cpu_limit
from provision.environments.requirements.spec import read_env_spec
from provision.jobs.diagnosis.diagnose import diagnose
from provision.metrics import spool
from provision.schedulers.slurm.batch_script import read_batch_script
from provision_agent.training.printed.parser import Parser

MANUAL = (Path(__file__).parents[2] / "docs/limits.md").read_text(encoding="utf-8")
ALIASES = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))


def states(limit, message):
    return "limit" in message and limit in message and limit in MANUAL and len(message) < 1000


def short_id(value):
    return str(value)[:20]


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("#" * 200_000, "128 KiB"),
        (f"description: &a {'x' * 100_000}\ngpu: [*a, *a]", "128 KiB"),
        (ALIASES, "5,000 values"),
        (f"gpu: [{'a,' * 60_000}]", "5,000 values"),
        ("gpu: " + "[" * 100_000, "20 levels"),
        ("gpu: &a [*a]", "20 levels"),
        ("user: " + "a" * 100_000, "4,096 characters"),
        ("host: " + "a.invalid " * 65, "64"),
        ("via: " + "a.invalid " * 9, "8"),
        ("host: a.invalid\nnodes: g[1-999999999999]", "64 machines"),
        ("host: a.invalid\nnodes: g" + "[0-9]" * 800, "64 machines"),
        ("host: a.invalid\nnodes: " + " ".join(f"g{n}" for n in range(65)), "64 machines"),
    ],
    ids=short_id,
)
def test_a_playbook(cli, write, text, limit):
    arguments = [
        "--cluster",
        write("site.yaml", text),
        "--ssh-config",
        write("ssh_config", "ProxyCommand false"),
    ]
    assert states(limit, cli(*arguments, "--dry-run", expect=2).error())


def test_a_project_file_and_the_configuration(cli, write):
    write("provision-home/config.yaml", "health:\n  gpu: " + "1," * 5000 + "1 * * * *")
    with pytest.raises(UsageError, match=r"config\.yaml:2: .* limit of 4,096 characters"):
        read_configuration()
    write("provision.yaml", "#" * 200_000)
    assert states("128 KiB", cli("jobs", expect=2).error())


@pytest.mark.parametrize(
    ("name", "text", "limit"),
    [
        ("r.txt", "#" * (2 << 20), "1 MiB"),
        ("p.toml", "#" * (2 << 20), "1 MiB"),
        ("e.yml", ALIASES, "5,000 values"),
        ("r.txt", "a\n" * 500_000, "5,000 requirements"),
        ("p.toml", f"project.dependencies = {['a'] * 5001}", "5,000 requirements"),
        ("r.txt", "a" + ">1," * 300_000, "2,000 characters"),
        ("r.txt", "-f a://b --hash" + "/whl/cpu/torch" * 70_000 + " c", "2,000 characters"),
        ("r.txt", "torch\n" * 4000, "50 times"),
    ],
    ids=short_id,
)
def test_requirements(cli, write, name, text, limit):
    arguments = ["resolve", "--gpu", "A100", "--driver", "580", "--requirements", write(name, text)]
    assert states(limit, cli(*arguments, expect=2).error())


def test_a_requirement_may_have_any_number_of_hashes(write):
    line = "six==1.16" + f" --hash=sha256:{'a' * 64}" * 500
    assert read_env_spec(Env(requirements=str(write("r.txt", line)))).contents.pip == [line]


@pytest.mark.parametrize(
    ("axes", "limit"),
    [
        ([f"a{n}=0,1,2,3,4,5,6,7,8,9" for n in range(20)], "1,000"),
        ([f"a{n}=1" for n in range(21)], "20 names"),
        (["a=" + "x" * 1001], "1,000 characters"),
    ],
    ids=short_id,
)
def test_a_sweep(cli, axes, limit):
    flags = [f"--sweep={axis}" for axis in axes]
    assert states(
        limit, cli("submit", "--cluster", "local", "--dry-run", *flags, "--", "true", expect=2).error()
    )


@pytest.mark.parametrize(
    ("read", "limit"),
    [
        (lambda: array_tasks("0-999999999"), "10,000 tasks"),
        (lambda: array_tasks("0-9999," * 10_000), "10,000 tasks"),
        (lambda: read_batch_script(b"x" * (2 << 20), "job.sh"), "1 MiB"),
        (lambda: read_batch_script(b"#SBATCH -N 1\n" * 80_000, "job.sh"), "64,000 characters"),
    ],
    ids=range(4),
)
def test_arrays_and_scripts(read, limit):
    with pytest.raises(UsageError) as refusal:
        read()
    assert states(limit, refusal.value.cause)


@pytest.mark.parametrize(
    ("patterns", "limit"), [(["(?P<a>1)"] * 21, "20"), (["1" * 5000], "4,096 characters")]
)
def test_patterns(cli, write, patterns, limit):
    flags = [f"--pattern={pattern}" for pattern in patterns]
    assert states(limit, cli("metrics", "parse", write("log", ""), *flags, expect=2).error())


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="the agent runs only on clusters")
def test_a_pattern_that_runs_away_is_dropped():
    parser, line = Parser([r"(?P<a>(x+x+)+y)"]), b"x" * 100 + b"\nloss=0.5\n"
    with pytest.raises(TimeoutError, match="is dropped: it took over the limit of 1 s"), cpu_limit(3):
        list(parser.feed(line))
    assert [step.values for step in parser.feed(line)] == [{"loss": 0.5}]


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="Windows has no timer to end a search")
@pytest.mark.parametrize("ending", ["\n", ""])
def test_a_pattern_that_runs_away_on_the_laptop_is_refused(cli, write, ending):
    result = cli("metrics", "parse", write("log", "x" * 100 + ending), "--pattern=(?P<a>(x+x+)+y)", expect=2)
    assert states("1 s of CPU", result.error())


def test_a_long_line_in_a_log_costs_only_itself(cli, write):
    lines = [f"loss={n}.5".ljust(size) for n, size in enumerate([32768, 32769, 5 << 20, 0])]
    assert cli("metrics", "parse", write("log", "\n".join(lines)), "--json").json["series"] == {
        "loss": [0.5, 3.5]
    }
    assert diagnose("CUDA out of memory" + "x" * (5 << 20)).evidence == "CUDA out of memory".ljust(2000, "x")


def test_a_long_record_costs_only_itself():
    def record(moment, size):
        return json.dumps({"format": 1, "time_ms": moment, "node": "a"}).encode().ljust(size)

    lines = [record(1, 1 << 20), record(2, (1 << 20) + 1), record(3, 0)]
    assert [each["time_ms"] for each in spool.records_in(b"\n".join(lines))] == [1, 3]
    assert [spool.whole_lines(line, False) for line in lines] == [
        b"",
        lines[1],
        b"",
    ]  # nobody waits for its end


def test_a_sweep_of_long_commands(cli):
    values = ",".join(map(str, range(100)))
    refused = cli(
        "submit", "--cluster", "local", "--sweep", f"a={values}", "--", "echo", "x" * 50_000, expect=2
    )
    assert states("4 MiB", refused.error())


def test_metrics_parse_counts_the_lines_that_it_passes_over(cli, write):
    long_lines = "".join(f"loss: 9 {'x' * length}\n" for length in (33_000, 3 << 20))
    parsed = cli("metrics", "parse", write("log", f"loss: 1.5\n{long_lines}loss: 0.5\n"), "--json")
    assert parsed.json["series"] == {"loss": [1.5, 0.5]}
    assert states("32 KiB", parsed.stderr) and "it has 2" in parsed.stderr


def test_a_loss_after_hundreds_of_accuracies_is_kept_and_what_is_left_out_is_named(cli, write):
    line = " | ".join(f"class_{number}_acc: 0.5" for number in range(700))
    parsed = cli("metrics", "parse", write("log", f"{line} | loss: 1.5\n"), "--json")
    assert parsed.json["series"]["loss"] == [1.5] and len(parsed.json["series"]) == 251
    assert "left out: class_250_acc" in parsed.stderr
