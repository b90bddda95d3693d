"""The table of runs, and what goes into it."""

import csv
import io
import math
import re
import shlex
from argparse import Namespace
from dataclasses import replace
from types import SimpleNamespace

import pytest
import yaml

from provision.core.errors import UsageError
from provision.core.ui import UI
from provision.jobs import sweep
from provision.metrics.runs.importance import higher_is_better
from provision.metrics.runs.query import RunQuery
from provision.metrics.runs.spreadsheet import write_csv
from provision.metrics.runs.table import RunTable, run_of
from provision.metrics.runs.text import table_lines
from provision.submit import hydra
from provision.submit.request import Request
from provision_agent.training.flat_yaml import read_flat
from provision_agent.training.redaction import is_secret, storable
from tests.reports import job_of


def run(name, command="python train.py", point=None, **values):
    job = replace(job_of(name), point=point)
    job.record["request"]["command"] = shlex.split(command)
    return run_of("lab", job, []).with_values(values)


def ranked(runs, sort=None, where=()):
    return [each.job for each in RunQuery.checked(sort, False, where, [], [], None).table(runs, {}).runs]


@pytest.mark.parametrize(
    ("command", "parameters"),
    [
        ("python -u t.py --lr 1 --wd=2 seed=3 +a.b=4", {"lr": "1", "wd": "2", "seed": "3", "a.b": "4"}),
        (
            "python -m pkg.train --amp --shift -1 --sizes 8 8 data",
            {"amp": "true", "shift": "-1", "sizes": "8 8"},
        ),
        ("torchrun --nproc_per_node 4 t.py -b 8", {"b": "8"}),
        ("python -m torch.distributed.run --nnodes 2 t.py -m lr=1", {"lr": "1"}),
        ("env SEED=1 python t.py --config a.py", {"SEED": "1", "config": "a.py"}),
        ("fit --config a.py --lr 1", {"config": "a.py", "lr": "1"}),
        ("bash -c 'cd src && python t.py --lr 1 | tee --append log'", {"lr": "1"}),
        ("sh -c 'echo a=1'", {}),
        (
            "sh -c 'python p.py --n 9; python t.py --seed 1 --lr 1; python t.py --seed 2 --lr 1 -v'",
            {"lr": "1"},
        ),
        ("sh -c 'for s in 1 2; do python t.py --seed $s --lr 1 --fast; done'", {"lr": "1", "fast": "true"}),
        ("HF_TOKEN=abc python t.py --password c2VjcmV0= --api-key -xyz --max-tokens 9", {"max-tokens": "9"}),
    ],
)
def test_parameters_on_the_command_line(command, parameters):
    assert run("a", command).parameters == parameters


def test_a_swept_value_is_listed_once_and_never_as_a_secret():
    point = {"lr": "1", "k": "abc"}
    found = run("a", "python t.py --rate {lr} --out o/{lr} --api-key {k} --tag x{k}", point)
    assert found.parameters == {"lr": "1", "out": "o/1"}


def test_secrets_are_told_from_parameters():
    names = "token hub.token HF_TOKEN apiKey wandb_key db.password client-secret aws_access_key_id key"
    assert [name for name in names.split() if not is_secret(name, "Zx81Qa")] == []
    values = ["hf_" + "a" * 30, "postgres://me:pw@db/x", "https://x/?token=1", '{"api_key": "x"}']
    assert [value for value in values if not is_secret("source", value)] == []
    plain = {
        "tokenizer": "gpt2",
        "hf_tokenizer": "t5",
        "pad_token": "<pad>",
        "label_key": "text",
        "author": "me",
    }
    plain |= {"max_tokens": "512", "use_auth_token": "true", "model": "resnet50"}
    variables = {"DOOR": "sesame", "MY_TOKEN": "Zx81Qa", "SWEEP_NET": "resnet50"}
    assert storable(plain | {"a": "sesame", "b": "x-Zx81Qa"}, variables) == plain


def test_yaml_as_pyyaml_writes_it():
    shared = [1, 2]
    saved = {
        "a": {"b": {"c": 1e-5}, "d": None},
        "e": shared,
        "f": shared,
        "g": (1, "x"),
        "h": "it's: so " * 20,
    }
    saved |= {
        "i": [{"j": 1}],
        "k": Namespace(l=2),
        "m": UI(),
        "n": "",
        "o": [],
        "1": "007",
        "p": [[1], [2, 3]],
    }
    assert read_flat(yaml.dump(saved)) == {
        "1": "007",
        "a.b.c": "1.0e-05",
        "a.d": "null",
        "e": "[1, 2]",
        "g": "[1, x]",
        "h": saved["h"],
        "k.l": "2",
        "n": "",
        "o": "[]",
        "p": "[[1], [2, 3]]",
    }


def test_which_way_is_better():
    for expected, names in (
        (False, "loss val/loss_epoch top1_error reward_loss eval_wer valLoss MAE mape train_runtime"),
        (True, "acc val_acc1 eval/f1 mAP top5 score episode_return rougeL samples_per_second"),
        (None, "lr grad_norm loss_scale epoch entropy"),
    ):
        assert [name for name in names.split() if higher_is_better(name) is not expected] == []


def test_a_run_that_diverged_is_never_the_best():
    runs = [
        run("nan", loss=[0.1, math.nan], acc=[1]),
        run("zero", loss=[1, 0], grad_norm=[1, math.nan], acc=[0.9]),
        run("silent"),
        run("recovered", loss=[math.nan, -math.inf, 2], acc=[0.2]),
        run("sound", loss=[1], acc=[0.1]),
    ]
    assert ranked(runs, "loss") == ["sound", "recovered", "zero", "nan", "silent"]
    assert ranked(runs, "acc") == ["recovered", "sound", "nan", "zero", "silent"]


def test_conditions_and_a_parameter_named_as_a_value():
    runs = [run("a", "t loss=mse lr=1e-1", loss=[2], lr=[0]), run("b", "t loss=l1 lr=0.01", loss=[1], lr=[0])]
    assert ranked(runs, "loss") == ranked(runs, "lr") == ["b", "a"]
    assert ranked(runs, where=["lr=0.1", "state=completed", "job=a*", "loss=mse", "loss>=2"]) == ["a"]
    for condition in ("lr", "lr<fast", "rate=1"):
        with pytest.raises(UsageError):
            ranked(runs, where=[condition])


def test_labels_name_what_tells_runs_apart():
    commands = ["t lr=1 out=/a n=1", "t lr=1 out=/a n=1e0", "t lr=2 out=/b n=1.0"]
    table = RunTable([run(f"job{at}", command) for at, command in enumerate(commands)])
    assert table.parameter_names == ["lr", "out"]
    assert [*map(table.label, table.runs)] == ["job0", "job1", "lr=2"]


@pytest.mark.parametrize("width", [50, 80, 120])
def test_the_table_fits_and_keeps_the_loss_ahead_of_timings(width):
    timings = {
        f"{split}_{name}": [1.5] for split in ("eval", "train") for name in ("runtime", "steps_per_second")
    }
    table = RunTable([run(f"job{n}", f"t lr={n}", **timings, loss=[n], eval_loss=[n]) for n in range(2)])
    lines = table_lines(table, width)
    assert lines[0].split()[:5] == ["JOB", "lr", "STATE", "eval_loss", "loss"]
    assert max(map(len, lines)) <= width and "ot shown" in lines[-1]


def test_text_stays_text_in_a_spreadsheet_and_a_terminal():
    table = RunTable([run("a", "t '--tag==cmd()' --shift -1 '--state=\x1b[2Jx\ny'", **{"@loss": [-2.5]})])
    write_csv(table, file := io.StringIO())
    (row,) = csv.DictReader(io.StringIO(file.getvalue()))
    assert (row["tag"], row["shift"], row["'@loss"], row["state"]) == ("'=cmd()", "-1", "-2.5", "COMPLETED")
    assert all(text.isprintable() for text in (*row.values(), *table_lines(table, 200)))


@pytest.mark.parametrize(
    ("command", "axes", "first", "count"),
    [
        ("python t.py", ["lr=1,2"], "python t.py lr=1", 2),
        ("python plain.py -m a=1,2", ["lr=1,2"], "python plain.py -m a=1,2 --lr=1", 2),
        (
            "python -m t lr=9 out=${lr} -cn x",
            ["lr=1,2", "++a/b=3"],
            "python -m t lr=1 out=${lr} ++a/b=3 -cn x",
            2,
        ),
        ("python t.py opt.lr={lr}", ["lr=1,2"], "python t.py opt.lr=1", 2),
        ("bash go.sh", ["lr=1,2"], "bash go.sh lr=1", 2),
        (
            "python t.py --multirun +a=choice(x,y) b=[1,2],[3]",
            ["c=1,2"],
            "python t.py --multirun +a=x b=[1,2] c=1",
            8,
        ),
        ("python t.py -m a='1,2' b=range(3)", [], "python t.py -m a='1,2' b=0", 3),
        ("python t.py a=1,2", [], "python t.py a=1,2", 0),
        ("python t.py -m a=1,2 b=glob(*)", [], "python t.py -m a=1,2 b=glob(*)", 0),
        ("python t.py -m a=1,2 search=optuna", [], "python t.py -m a=1,2 search=optuna", 0),
    ],
)
def test_what_a_hydra_program_is_given(tmp_path, command, axes, first, count):
    (tmp_path / "t.py").write_text("import hydra\n@hydra.main()\ndef main(config): ...\n")
    (tmp_path / "plain.py").write_text("# no hydra.main here\n")
    (tmp_path / "go.sh").write_text('python t.py \\\n  "$@"\n')
    (tmp_path / "optuna.yaml").write_text("defaults:\n  - override /hydra/sweeper: optuna\n")
    request = hydra.adapted(Request(command.split(), sweep=axes), tmp_path, UI())
    points = sweep.grid(request.sweep)
    assert (sweep.words_at([*points, {}][0], request.command), len(points)) == (first.split(), count)
    assert hydra.adapted(request, tmp_path, UI()) == request


@pytest.mark.parametrize(
    ("script", "blamed"),
    [
        ("python t.py \\\n  lr=1,2 -m", "go.sh"),
        ('python "$PWD/t.py" hydra.mode=MULTIRUN lr=1,2', "go.sh"),
        ("python -m t --multirun lr=1,2", "go.sh"),
        ("python t.py +experiment=grid", "grid.yaml"),
        ("python t.py -cn grid", "grid.yaml"),
        ("python t.py +experiment=grid hydra.mode=RUN", ""),
        ("python t.py +tag=grid && python -m pytest; free -m", ""),
        ("python plain.py -m resnet\n# python t.py -m", ""),
    ],
)
def test_a_multirun_that_the_command_line_does_not_show_is_warned_of(write, tmp_path, script, blamed):
    def blames(*command):
        said = []
        hydra.adapted(Request([*command]), tmp_path, SimpleNamespace(tell=lambda _, text: said.append(text)))
        return "".join(re.findall(r": ([\w. ]+) asks for the multirun", " ".join(said)))

    write("t.py", "import hydra\n@hydra.main()\ndef main(config): ...\n")
    write("conf/experiment/grid.yaml", "hydra: {mode: MULTIRUN}\n")
    write("go.sh", script)
    assert blames("bash", "go.sh") == blamed
    assert blames("bash", "-c", script.replace("\\\n", "")) == blamed.replace("go.sh", "the command")
