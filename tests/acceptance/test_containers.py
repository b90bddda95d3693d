"""Jobs in real Apptainer, from a real registry."""

import base64
import json
import shutil

import pytest

from tests.acceptance.first_install import add_playbook
from tests.acceptance.jobs import ODD_ARGUMENTS, PRINT_ARGUMENTS, Submitter
from tests.acceptance.laptop import COMMAND
from tests.acceptance.test_interactive import execute
from tests.lab import containers, internet, slurm
from tests.lab.machines import run, wait_until
from tests.ownership.conftest import GIT

LOGIN = {"APPTAINER_DOCKER_USERNAME": containers.USER, "APPTAINER_DOCKER_PASSWORD": containers.PASSWORD}
TRAIN = """
import os, pathlib, subprocess, provision_agent
print(*open("/etc/in-the-image").read().split(), *open("data/a").read().split(), end=" ")
print(os.environ["TOKEN"], os.environ["CUDA_VISIBLE_DEVICES"])
leak = subprocess.run(["python", "-c", "import leaked"], capture_output=True)
print(leak.returncode, os.path.exists("/.singularity.d/libs/libnvidia-ml.so.1"))
pathlib.Path(os.environ["HF_HOME"]).mkdir(parents=True, exist_ok=True)
pathlib.Path("model.pt").write_text("trained")
for step in range(3):
    provision_agent.log(step=step, loss=1 / (step + 1))
"""
SAVES = """
import os, signal, sys, time
if os.path.exists("checkpoint"):
    sys.exit(print("resumed after", open("checkpoint").read()))
seen = []
signal.signal(signal.SIGUSR1, lambda *_: seen.append(1))
while not seen:
    time.sleep(0.1)
time.sleep(1)
open("checkpoint", "w").write(f"{len(seen)} signal")
"""


@pytest.fixture
def registry(lab):
    with containers.on_laptop() as address:
        containers.serve_in_lab()
        yield address


def submitter(laptop, cluster, *flags):
    laptop.environment |= LOGIN | {"APPTAINER_NOHTTPS": "1"}
    found = Submitter(laptop, cluster)
    found.flags = [*flags]
    return found


@pytest.mark.long
@pytest.mark.parametrize("is_online", [True, False], ids=["online", "offline"])
def test_from_an_empty_home_to_a_watched_run(lab, user, monitored, registry, is_online):
    """The site has no Apptainer. One has FUSE on the login node alone, and the other nowhere."""
    laptop, digest = monitored, containers.push(registry, "lab/python", with_python=True)
    image = f"docker://{containers.IN_LAB if is_online else registry}/lab/python:1"
    add_playbook(laptop)
    laptop.work_in("thesis")
    laptop.write("train.py", TRAIN)
    laptop.write(
        "provision.yaml",
        json.dumps({"env": {"container": image}, "datasets": {"data": f"/scratch/{user.name}/set"}}),
    )
    site = ".local/lib/python3.12/site-packages"
    user.run(f"mkdir -p /scratch/$USER/set {site}; echo rows >/scratch/$USER/set/a; touch {site}/leaked.py")
    laptop.environment["TOKEN"] = "hush"
    if is_online:
        assert (
            "APPTAINER_DOCKER_USERNAME" in laptop.run("--cluster", "lab", "--no-monitor", expect=77).error()
        )
        laptop.environment |= LOGIN
        assert "APPTAINER_NOHTTPS" in laptop.run("--cluster", "lab", "--no-monitor", expect=77).error()
    jobs = submitter(laptop, "lab", "--secret", "TOKEN")
    if not is_online:
        internet.disconnect("login")
    try:
        with containers.fuse_on(*["login"] * is_online):
            job = jobs.submit("--stage", "data", "--", "python", "train.py")
            document = laptop.json("--cluster", "lab")
    finally:
        internet.connect("login")
    assert jobs.output(job).splitlines()[-2:] == ["inside rows hush 0", "1 True"]
    assert (document["changed"], document["build"], document["container"]["digest"]) == (False, None, digest)
    assert document["container"]["path"].endswith("image.sif" if is_online else "sandbox")
    assert laptop.json("metrics", "export", job)["series"]["loss"] == [1, 0.5, pytest.approx(1 / 3)]
    assert wait_until(
        lambda: laptop.query(f'provision_training_metric{{job_id="{job}",name="loss"}}[1h]'), "the loss"
    )
    laptop.run("pull", job)
    assert (laptop.cwd / job / "model.pt").read_text() == "trained"
    assert user.files_at_home() == [".local", ".provision"]
    assert not run(
        "grep", "-rlF", containers.PASSWORD[:9], user.home / ".provision/jobs", laptop.home, check=False
    ).stdout

    assert laptop.json("env", "show")["shown"] == digest
    assert "has no versions" in laptop.run("env", "rollback", expect=2).error()
    laptop.run("clean", "--all", "--yes")
    assert not {"images", "apptainer"} & {each.name for each in (user.home / ".provision").iterdir()}


@pytest.mark.long
def test_scripts_sessions_and_signals_with_the_sites_own_apptainer(lab, user, laptop, registry):
    containers.push(registry, "lab/python", with_python=True, MODE="image", TOKEN="image", OTHER="image")
    flags = ["--container", f"docker://{containers.IN_LAB}/lab/python:1"]
    jobs = submitter(laptop, "login", "--no-monitor", *flags)
    laptop.work_in("thesis")
    laptop.write("saves.py", SAVES)
    laptop.write(
        "inside.sh", '#!/bin/bash -l\n#SBATCH --gres=gpu:1\ncat /etc/in-the-image; echo "$1"; exit 3\n'
    )
    laptop.write("steps.sh", "#!/bin/bash\n#SBATCH -n 2\nsrun python -c 'import sys; print(sys.prefix)'\n")
    with containers.site_apptainer(), containers.fuse_on("login", "gpu1", "gpu2"):
        script = jobs.submit("inside.sh", "--", "a b")
        saving = jobs.submit(
            "--time", "2m", "--requeue", "1", "--warn-before", "100s", "--", "python", "saves.py"
        )
        assert not (user.home / ".provision/apptainer").exists()
        assert jobs.finish(script, expect=1)["exit_code"] == 3 and jobs.log(script).splitlines() == [
            "inside",
            "a b",
        ]
        assert jobs.output(jobs.submit("steps.sh")).split() == ["/opt/python"] * 2
        assert (
            json.loads(jobs.output(jobs.submit("--", "python", "-c", PRINT_ARGUMENTS, *ODD_ARGUMENTS)))
            == ODD_ARGUMENTS
        )
        for where in ("login", "gpu"):
            assert (
                laptop.run("run", *flags, "--no-monitor", "--on", where, "cat", "/etc/in-the-image").stdout
                == "inside\n"
            )
        laptop.write("provision.yaml", "env: {vars: {MODE: mine}}")
        laptop.environment["TOKEN"] = secret = "a \"b' $(c) `d` \\ $e"
        show = ["--secret", "TOKEN", "--", "sh", "-c", 'printf "%s\\n" "$MODE" "$TOKEN" "$OTHER"']
        assert (
            laptop.run("run", *flags, *show).stdout
            == jobs.output(jobs.submit(*show))
            == f"mine\n{secret}\nimage\n"
        )
        terminal = laptop.at_terminal("shell", *flags, "--no-monitor")
        terminal.expect("Apptainer>")
        terminal.sendline("cat /etc/in-the-image saves.py | head -n 3; exit")
        terminal.expect(r"inside\s+import os, signal")
        terminal.read()
        opened = laptop.json("open", "jupyter", *flags, "--no-monitor")
        assert execute(opened["url"], "print(open('/etc/in-the-image').read(), end='')") == "inside\n"
        laptop.run("open", "stop", "all")
        assert "resumed after 1 signal" in jobs.output(saving)


def test_a_tag_stays_pinned_and_a_file_is_taken_from_either_side(lab, user, laptop, registry):
    first = containers.push(registry, "lab/moving", with_python=False, RELEASE="one")
    jobs = submitter(laptop, "login", "--no-monitor", "--gpus", "0")
    flags = ["--container", f"docker://{containers.IN_LAB}/lab/moving:1"]
    laptop.work_in("thesis")

    def release(*flags):
        return jobs.output(jobs.submit(*flags, "--", "sh", "-c", "echo $RELEASE; ls")).split()

    with containers.site_apptainer(), containers.fuse_on("login", "gpu1"):
        before = laptop.json("--cluster", "login", "--no-monitor", *flags)["container"]
        second = containers.push(registry, "lab/moving", with_python=False, RELEASE="two")
        assert (before["digest"], release(*flags)) == (first, ["one"])
        after = laptop.json("--cluster", "login", "--no-monitor", "--upgrade", *flags)["container"]
        assert (after["digest"], release(*flags)) == (second, ["two"])
        old = laptop.json("jobs")["jobs"][0]
        assert old["provenance"]["image"] == f"docker://{containers.IN_LAB}/lab/moving@{first}"
        assert jobs.output(laptop.json("rerun", old["job"])["job"]).split() == ["one"]

        shutil.copyfile(user.home / before["path"].split("/", 3)[3], laptop.cwd / "mine.sif")
        assert release("--container", "mine.sif") == ["one"]
        user.run(f"cp {before['path']} site.sif")
        assert release("--container", "~/site.sif") == ["one", "mine.sif"]
        user.run(f"rm site.sif; cp {after['path']} site.sif")
        assert release("--container", "~/site.sif")[0] == "two"

        for image, cause in {
            "absent.sif": "there is no image",
            flags[1][:-1] + "9": "has no",
            "python:3": "docker://",
        }.items():
            assert cause in laptop.run(*jobs.arguments("--container", image, "--", "true"), expect=2).error()
        assert any(path.startswith("images/") for path in laptop.json("clean")["removed"])
        assert release(*flags)[0] == "two"
        assert jobs.output(laptop.json("rerun", old["job"])["job"]).split()[-1] == "one"
        for words in (["init", "-q"], ["commit", "-qm", "Work", "--allow-empty"]):
            run(*GIT, "-C", laptop.cwd, *words)
        asking = jobs.submit(*flags, "--", "git", "rev-parse", "HEAD")
        assert jobs.output(asking) == run("git", "-C", laptop.cwd, "rev-parse", "HEAD").stdout


def test_a_login_that_docker_saved_on_the_cluster_is_used(lab, user, laptop, registry):
    digest = containers.push(registry, "lab/saved", with_python=False)
    login = base64.b64encode(f"{containers.USER}:{containers.PASSWORD}".encode()).decode()
    saved = json.dumps({"auths": {containers.IN_LAB: {"auth": login}}})
    user.run(f"mkdir .docker; echo '{saved}' >.docker/config.json")
    words = ["--cluster", "login", "--no-monitor", "--container", f"docker://{containers.IN_LAB}/lab/saved:1"]
    with containers.site_apptainer(), containers.fuse_on("login"):
        laptop.environment["APPTAINER_NOHTTPS"] = "false"
        assert "APPTAINER_NOHTTPS=1" in laptop.run(*words, expect=77).error()
        laptop.environment["APPTAINER_NOHTTPS"] = "1"
        assert laptop.json(*words)["container"]["digest"] == digest


@pytest.mark.long
def test_an_images_torch_is_checked_and_proven(provisioned, veteran, registry, gpus):
    """The image gets a real CUDA build through a mount, which spares packing gigabytes."""
    containers.push(registry, "lab/torch", with_python=True, PYTHONPATH="/mnt")
    site = provisioned.first_run.json["env_python"].replace("bin/python", "lib/python3.12/site-packages")
    env = {
        "container": f"docker://{containers.IN_LAB}/lab/torch:1",
        "setup": [f"export APPTAINER_BIND={site}:/mnt"],
    }
    jobs = submitter(
        veteran,
        veteran.playbook("lab", host="login", slurm={"partition": "gtx1060"}, env=env),
        "--no-monitor",
    )
    veteran.write(
        "ranks.py", "import os, torch; print('rank', os.environ['RANK'], os.path.exists('/etc/in-the-image'))"
    )
    with containers.site_apptainer(), containers.fuse_on("login", "gpu1", "gpu2"):
        document = veteran.json("--cluster", "lab", "--proof", "cpu", "--no-monitor")
        assert (document["build"]["torch"], document["build"]["variant"], document["proof"]["passed"]) == (
            "2.7.1",
            "cu126",
            True,
        )
        said = jobs.output(jobs.submit("--gpus", "2", "--launcher", "torchrun", "--", "python", "ranks.py"))
        assert "rank 0 True" in said and "rank 1 True" in said
        gpus.set_card("gpu2", "b200")
        slurm.restart_slurmd("gpu2")
        error = veteran.run("--cluster", "lab", "--partition", "a100", "--no-monitor", expect=1).error()
        assert "does not fit the GPUs" in error and "B200" in error
        assert "B200" in veteran.run(*jobs.arguments("--partition", "a100", "--", "true"), expect=1).error()


def test_a_machine_that_forbids_user_namespaces_is_told_so(lab):
    """The limit is set in a namespace of its own, and so holds for nothing else."""
    limit = 'echo 0 >/proc/sys/user/max_user_namespaces && exec "$@"'
    command = [COMMAND, "--cluster", "local", "--container", "docker://127.0.0.1:1/a", "--no-daemon"]
    done = run("unshare", "--user", "--map-root-user", "sh", "-c", limit, "sh", *command, check=False)
    assert done.returncode == 1 and "forbids user namespaces, and has no Apptainer" in done.stderr
