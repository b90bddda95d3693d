"""The tutorial and the recipes, as they are written."""

import csv
import io
import re
import shlex

import pytest

from tests.acceptance.projects import uv
from tests.acceptance.test_containers import LOGIN, registry  # noqa: F401
from tests.acceptance.test_editor import install_vs_code
from tests.lab import containers, hub, slurm
from tools.reference import DOCS

pytestmark = pytest.mark.long
RECIPES = dict(
    re.findall(r"(?ms)^## (.*?)\n(.*?)(?=^## |\Z)", (DOCS / "recipes.md").read_text(encoding="utf-8"))
)


def follow(laptop, page):
    """Writes its files and types its commands. Returns what each of provision's said."""
    laptop.work_in("first")
    said = []
    for language, text in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page):
        if language != "sh":
            laptop.write(re.search(r"(?m)^# (\S+)$", text)[1], text)
        for program, *words in map(shlex.split, text.splitlines() if language == "sh" else ()):
            if program == "uv":
                uv(laptop.cwd, *words)
            else:
                said.append(done := laptop.run(*words))
                print(f"$ {program} {shlex.join(words)}\n{done.stderr}{done.stdout}")
    return said


def rows(done):
    return [*csv.DictReader(io.StringIO(done.stdout))]


@pytest.fixture
def reader(veteran, program):
    veteran.environment["PATH"] += f":{program.parent}"
    veteran.playbook("mycluster", host="login", slurm={"partition": "gtx1060"})
    return veteran


def test_the_tutorial_leads_to_the_best_model(veteran, program):
    veteran.environment["PATH"] += f":{program.parent}"
    veteran.user.write_ssh_config("Host mycluster\n  HostName login\n  ProxyJump bastion\n")
    said = follow(veteran, (DOCS / "tutorial.md").read_text(encoding="utf-8"))
    *_, first, listed, log, _, sweep, _, ranked, _ = said
    assert "step 100 loss" in first.stdout and "step 100 loss" in log.stdout and "COMPLETED" in listed.stdout
    assert re.search(r"(?m)^ +tasks +3$", sweep.stdout)
    best = ranked.stdout.splitlines()[1].split()
    assert best[0].startswith("tune-") and best[1] == "0.03"
    assert len([*veteran.cwd.glob("tune-*/**/model.pt")]) == 3


@pytest.mark.slow
def test_uv(reader):
    assert "training with torch 2.7." in follow(reader, RECIPES["uv"])[0].stdout


@pytest.mark.slow
def test_lightning(reader):
    _, curves = follow(reader, RECIPES["Lightning"])
    losses = {row["step"]: float(row["train/loss"]) for row in rows(curves) if row["train/loss"]}
    assert [*losses] == ["49", "99"] and losses["99"] < losses["49"]


@pytest.mark.slow
def test_hugging_face(reader):
    reader.user.run(f"echo export HF_ENDPOINT={hub.serve_model()} | tee -a .bashrc >>.profile")
    *_, curves = follow(reader, RECIPES["Hugging Face"])
    assert [row["step"] for row in rows(curves) if row["loss"]] == ["5", "10"]


@pytest.mark.slow
def test_hydra(reader):
    *_, ranked = follow(reader, RECIPES["Hydra"])
    assert [line.split()[1] for line in ranked.stdout.splitlines()[:3]] == ["lr", "0.01", "0.1"]


@pytest.mark.slow
def test_wandb(reader):
    _, table, pulled = follow(reader, RECIPES["wandb"])
    assert [(row["lr"], row["loss"]) for row in rows(table)] == [("0.01", "0.25")]
    assert "wandb sync" in pulled.stdout + pulled.stderr


@pytest.mark.slow
def test_ddp(reader):
    with slurm.partition("gpu", "Nodes=gpu1,gpu2 MaxTime=4:00:00"):
        assert "gradients of 2 processes" in follow(reader, RECIPES["DDP on several nodes"])[0].stdout


@pytest.mark.slow
def test_a_container(reader, registry):  # noqa: F811
    containers.push(registry, "lab/train", with_python=True)
    reader.environment |= LOGIN | {"APPTAINER_NOHTTPS": "1"}  # the lab's registry has no certificate
    (done,) = follow(reader, RECIPES["A container"].replace("registry.example.edu", containers.IN_LAB))
    assert "training with /opt/python/bin/python" in done.stdout


def test_vs_code(reader):
    started = install_vs_code(reader)
    follow(reader, RECIPES["VS Code"])
    assert "vscode-remote://ssh-remote+code-" in started.read_text()
    assert not reader.user.run("squeue -h --me -t running,pending").stdout


def test_an_sbatch_script(reader):
    *_, log = follow(reader, RECIPES["An sbatch script that you already have"])
    assert log.stdout.endswith("training resnet on fold 2\n")


@pytest.mark.slow
def test_a_site_with_rules(reader):
    slurm.add_accounts(reader.user, "vision", "speech")
    slurm.set_rules(reader.user, "no_mem", "need_account")
    _, done = follow(reader, RECIPES["A site with rules"])
    assert "GTX 1060" in done.stdout and "refused" not in done.stderr
