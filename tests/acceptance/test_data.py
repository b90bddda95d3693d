"""Data in and results out: run, push, pull, data sets, caches and secrets."""

import json
import os
import shlex
import shutil
import signal

from provision.core.fingerprint import sha256_of
from tests.acceptance.jobs import ODD_ARGUMENTS, PRINT_ARGUMENTS
from tests.lab import hub
from tests.lab.machines import on, wait_until
from tests.lab.topology import STATE

NAMES = ["a b", 'it\'s "q"', "two\nlines"]


def project(laptop, **keys):
    laptop.work_in("project")
    laptop.write("provision.yaml", json.dumps(keys))


def test_run_is_the_command_itself_and_what_it_fetches_reaches_jobs(on_slurm):
    laptop, user = on_slurm.laptop, on_slurm.user
    user.run("echo 'echo Welcome; echo noise >&2' | tee .bashrc >.profile")
    project(laptop, cluster="login", outputs=["checkpoints"])
    run = ["run", "--no-env", "--"]
    assert (
        json.loads(laptop.run(*run, "python3", "-c", PRINT_ARGUMENTS, *ODD_ARGUMENTS).stdout) == ODD_ARGUMENTS
    )
    assert "cuda/lib64" in laptop.run(*run, "module", "show", "cuda/11.4").stderr
    fetch = "mkdir data checkpoints; echo fetched >data/x; echo ${HF_HUB_OFFLINE-online} $HF_HOME; echo oh >&2; exit 7"
    fetched = laptop.run(*run, "sh", "-c", fetch, expect=7)
    assert (
        fetched.stdout == f"online /home/{user.name}/.provision/caches/huggingface\n"
        and "oh\n" in fetched.stderr
    )
    job = on_slurm.shell(
        "cat data/x; echo $HF_HUB_OFFLINE $WANDB_MODE; mkdir checkpoints; "
        + "; ".join(f"echo w >checkpoints/{shlex.quote(name)}" for name in NAMES)
    )
    assert on_slurm.output(job).endswith("fetched\n1 offline\n")
    pulled = laptop.json("pull", job)["copied"]
    expected = [*(f"checkpoints/{name}" for name in NAMES), "output.log"]
    assert sorted(pulled) == sorted(str(laptop.cwd / job / name) for name in expected)
    assert laptop.json("pull", job)["copied"] == []


def test_data_can_be_replaced_under_a_running_job_which_still_cannot_write_into_it(on_slurm):
    laptop, user = on_slurm.laptop, on_slurm.user
    project(laptop, cluster="login")
    laptop.write(".gitignore", "data")
    large, many = ["data/pushed", "data/deleted", "data/remade"], [f"data/many/{n}" for n in range(2001)]
    for name in large + many:
        laptop.write(name, "old" * (4 << 20) if name in large else "old")
    laptop.run("push", "data")
    job = on_slurm.shell(
        "touch ~/began; until [ -e ~/go ]; do touch data/many/own; done 2>/dev/null; "
        f"for name in {' '.join(large)}; do echo spoilt >>$name; cat $name; done 2>/dev/null"
    )
    wait_until((user.home / "began").exists, "the job")
    (laptop.cwd / "data/deleted").unlink()
    laptop.run("push", "--delete", "data")
    for name in ("data/pushed", "data/deleted", "data/many/7"):
        laptop.write(name, "new ")
    pushed = laptop.run("push", "data", expect=1)
    assert f"Running jobs may read what has changed: {job}" in pushed.stderr
    assert "data/many/7" in pushed.error() and f"read-only while {job} runs" in pushed.error()
    laptop.run("run", "--no-env", "--yes", "--", "sh", "-c", "printf 'new ' >next; mv -f next data/remade")
    user.run("touch go")
    assert on_slurm.output(job).endswith("new " * 3)
    laptop.run("push", "data")
    check = f"cat {' '.join(large)} data/many/7; test ! -e data/many/own && test -w data/pushed"
    assert laptop.run("run", "--no-env", "--", "sh", "-c", check).stdout == "new " * 4


def test_a_pull_that_is_cut_resumes_and_matches(laptop, user):
    user.run("echo 'echo Welcome' >.bashrc; mkdir out; head -c 200M /dev/urandom >'out/big file'")
    arguments = ["pull", "--cluster", "login", "~/out", "got", "--json"]
    pulling = laptop.start(*arguments)
    wait_until(
        lambda: any(each.stat().st_size > 20 << 20 for each in laptop.folder.glob("got/out/.*")), "a part"
    )
    on("login", f"kill -9 $(pgrep -u {user.name} -x sshd)")
    pulling.communicate(timeout=60)
    assert pulling.returncode == 75 and not (laptop.folder / "got/out/big file").exists()
    assert 0 < laptop.run(*arguments).json["bytes"] <= 180 << 20
    assert [*map(sha256_of, (laptop.folder / "got/out").iterdir())] == [sha256_of(user.home / "out/big file")]


def test_push_goes_through_the_transfer_host_on_the_held_login(lab, laptop, user):
    laptop.playbook("site", host="login", transfer_host="gate")
    project(laptop, cluster="site")
    for name in NAMES:
        laptop.write(f"data/{name}", name)
    assert len(laptop.json("push", "data")["copied"]) == 3 and laptop.json("push", "data")["unchanged"] == 3
    assert (
        laptop.run("run", "--on", "transfer", "--", "sh", "-c", "uname -n; cat data/a*").stdout == "gate\na b"
    )
    laptop.run("push", "data/", "/scratch/{user}/in")
    assert sorted(os.listdir(STATE / "scratch" / user.name / "in")) == NAMES  # noqa: PTH208
    shutil.rmtree(laptop.cwd / "data")
    laptop.run("pull", "data")
    assert (laptop.cwd / "data" / NAMES[2]).read_text() == NAMES[2]
    assert [len(lab.logins(user, host)) for host in ("bastion", "gate")] == [1, 1]
    assert "and no such job" in laptop.run("pull", "dta", expect=2).error()


def test_edits_on_the_cluster_are_kept_and_stale_code_is_not(laptop):
    project(laptop, cluster="login")
    for name in ("a", "b", "c"):
        laptop.write(name, "1")
    laptop.run("run", "sh", "-c", "printf theirs >a")
    laptop.write("a", "2"), laptop.write("b", "2"), (laptop.cwd / "c").unlink()
    second = laptop.run("run", "sh", "-c", "cat ?")
    assert second.stdout == "theirs2" and "own version of a is kept" in second.stderr
    laptop.run("pull", "--overwrite", "a"), laptop.write("a", "3")
    laptop.write("b", "pushed"), laptop.run("push", "b"), laptop.write("b", "4")
    third = laptop.run("run", "sh", "-c", "cat ?; mkdir ckpt data; (yes >&2 &)")
    assert (
        third.stdout == "34"
        and "Jobs will find data in" in third.stderr
        and "do not see ckpt" in third.stderr
    )
    # Short sleeps, since a child of dash misses a signal that comes just as it starts.
    running = laptop.start(
        "run", "sh", "-c", "trap 'echo caught; exit 9' INT; echo up; while sleep 1; do :; done"
    )
    assert running.stdout.readline() == "up\n"
    running.send_signal(signal.SIGINT)
    assert (running.communicate(timeout=30)[0], running.returncode) == ("caught\n", 9)


def test_data_sets_are_checked_linked_and_staged(anywhere):
    laptop, user = anywhere.laptop, anywhere.user
    project(laptop, datasets={"data/in": {anywhere.cluster: "/scratch/{user}/in 1k"}})
    laptop.write("data/in/sample", "the laptop's")
    assert "in 1k does not exist" in laptop.run(*anywhere.arguments("--", "true"), expect=2).error()
    user.run("mkdir '/scratch/'$USER'/in 1k'; echo real >/scratch/$USER/in\\ 1k/x")
    look = "cat data/in/*; readlink -f data/in"
    assert anywhere.output(anywhere.shell(look)) == f"real\n/scratch/{user.name}/in 1k\n"
    laptop.run("run", "true"), laptop.run("push", ".")
    assert os.listdir(STATE / "scratch" / user.name / "in 1k") == ["x"]  # noqa: PTH208
    staged = anywhere.shell(look, "--stage", "data/in")
    assert "real\n/tmp/provision-stage-" in anywhere.output(staged)
    assert not on(anywhere.show(staged)["node"], "ls /tmp").stdout.count(staged)


def test_a_secret_reaches_the_program_and_nothing_else(anywhere):
    laptop, secret = anywhere.laptop, "hf_" + os.urandom(8).hex()
    laptop.environment["HF_TOKEN"] = f"{secret} '$x"
    laptop.write(
        "job.sh", f"#!/bin/bash\n#SBATCH --export=NONE\necho ${{#HF_TOKEN}}; {anywhere.held_until('go')}"
    )
    job = anywhere.submit("--secret", "HF_TOKEN", "job.sh")
    anywhere.until_printed(job, "23\nholding")
    run = ["run", "--cluster", anywhere.cluster, "--secret", "HF_TOKEN", "--", "sh", "-c"]
    seen = laptop.run(*run, "echo ${#HF_TOKEN}; cat /proc/[0-9]*/cmdline").stdout
    assert (
        seen.startswith("23\n")
        and secret not in seen + on(anywhere.show(job)["node"], "ps -eww -o args").stdout
    )
    files = [path for top in (anywhere.user.home, laptop.folder) for path in top.rglob("*") if path.is_file()]
    assert not [path for path in files if secret.encode() in path.read_bytes()]
    assert secret not in laptop.run("run", "--secret", f"A={secret}", "true", expect=2).stderr


def test_a_model_fetched_with_run_loads_on_a_node_with_no_route_out(veteran):
    variables = {"HF_ENDPOINT": hub.serve_model()}
    veteran.playbook("lab", host="login", slurm={"partition": "gtx1060"})
    project(veteran, cluster="lab", env={"packages": ["transformers"], "vars": variables})
    load = f"from transformers import AutoModel\nprint(AutoModel.from_pretrained('{hub.MODEL}').num_parameters())"
    veteran.write("load.py", load)
    submit = ["submit", "--no-monitor", "--follow", "load.py"]
    failed = veteran.json(*submit, expect=1)
    assert failed["cause"] == "no_internet"
    veteran.run(*shlex.split(failed["advice"].partition("provision ")[2]))
    assert "22713216\n" in veteran.run(*submit).stdout


def test_a_job_cannot_write_to_the_large_data_that_it_shares(anywhere):
    laptop, large = anywhere.laptop, "0" * (11 << 20)
    project(laptop, cluster=anywhere.cluster)
    laptop.write(".gitignore", "data\n"), laptop.write("data/corpus.bin", large)
    laptop.run("push", "data")
    script = (
        "echo damage >data/corpus.bin; echo own >data/new; mv data/new data/corpus.bin; cat data/corpus.bin"
    )
    assert anywhere.output(anywhere.shell(script)).endswith("Permission denied\nown\n")
    assert anywhere.output(anywhere.shell("wc -c <data/corpus.bin")) == f"{len(large)}\n"
    laptop.write("data/corpus.bin", large + "1")
    laptop.run("push", "data")
    assert not laptop.run("run", "--no-env", "--", "bash", "-c", "printf 2 >>data/corpus.bin").stdout
    assert anywhere.output(anywhere.shell("tail -c 3 data/corpus.bin")) == "012"
