"""One command, from an empty home to a proven environment and its metrics."""

import pytest

from tests.acceptance.first_install import add_playbook
from tests.acceptance.jobs import Submitter
from tests.acceptance.laptop import snapshot
from tests.acceptance.test_health import configure
from tests.lab import slurm
from tests.lab.machines import wait_until

ARCH_FLAGS = "import torch, torchvision; print(torch.__version__, torch._C._cuda_getArchFlags())"


def kernels_of(user, document):
    return user.run(f"{document['env_python']} -c '{ARCH_FLAGS}'").stdout.split()


def test_gtx1060_gets_a_cuda_wheel_with_its_kernels(provisioned):
    document = provisioned.first_run.json
    assert document["changed"] is True
    assert [(gpu["name"], gpu["driver"]) for gpu in document["gpus"]] == [
        ("NVIDIA GeForce GTX 1060 6GB", "580.95.05")
    ]
    build = document["build"]
    assert (build["torch"], build["variant"], build["python"], build["source"]) == (
        "2.7.1",
        "cu126",
        "3.12",
        "pypi",
    )
    assert any("no kernels for the NVIDIA GeForce GTX 1060" in reason for reason in document["why"])
    assert (document["proof"]["device"], document["proof"]["passed"]) == ("cpu", True)
    assert "nothing ran on a GPU" in document["proof"]["summary"]
    version, *kernels = kernels_of(provisioned.user, document)
    assert version == "2.7.1+cu126" and "sm_60" in kernels


def test_it_used_the_installer_showed_progress_and_left_the_dotfiles_alone(first_install):
    conda = next(step for step in first_install.result.json["steps"] if step["name"] == "conda")
    assert conda["detail"].startswith("Miniconda in ")
    for step in ("Connecting", "Looking at the GPUs", "conda", "Installing torch", "Proving", "Prometheus"):
        assert step in first_install.result.stderr
    assert first_install.files_at_home == [".provision"]


def test_torch_was_downloaded_once_and_while_conda_was_installed(provisioned):
    root = provisioned.user.home / ".provision"

    def job_of(key):
        (ticket,) = root.glob(f"tickets/{key}*")
        return root / "jobs" / ticket.readlink()

    prefetch, conda, build = map(job_of, ("prefetch", "install-miniconda", "environment"))
    assert (prefetch / "attempt-0/owner").stat().st_mtime < (conda / "attempt-0/exit").stat().st_mtime
    assert "Downloaded torch\n" in (prefetch / "output.log").read_text()
    log = (build / "output.log").read_text()
    assert " + torch==2.7.1" in log and "Prepared" not in log
    assert len([*root.glob("package-cache/uv/wheels-v*")]) == 1  # each release of uv has its own


def test_conda_compiled_no_file_that_nothing_imports(provisioned):
    root = provisioned.user.home / ".provision"
    for prefix in ("conda-base", "envs/*/versions/*/env"):
        unused = next(root.glob(f"{prefix}/lib/python3.*/site-packages/setuptools/command/bdist_rpm.py"))
        assert not [*unused.parent.glob("__pycache__/bdist_rpm.*")]


def test_prometheus_has_the_cpu_proofs_falling_loss(first_install):
    job = first_install.result.json["proof"]["runs"][0]["job"]
    (series,) = [each for each in first_install.losses if each["metric"]["job_id"] == job]
    assert (series["metric"]["cluster"], series["metric"]["node"]) == ("lab", "gpu1")
    losses = [float(value) for _, value in series["values"]]
    assert len(losses) == 60 and losses[-1] < losses[0] / 2


def test_a_second_run_changes_nothing_in_three_commands(lab, veteran):
    user, laptop = veteran.user, veteran
    add_playbook(laptop)
    configure(laptop, health=dict.fromkeys(("cluster", "gpu", "job"), "off"))
    laptop.run("--cluster", "lab", "--proof", "cpu")  # puts the daemon's own next pass a minute away
    files, commands, logins, jobs = (
        snapshot(user.home),
        lab.commands_run(user),
        lab.logins(user, "login"),
        lab.jobs(user),
    )
    result = laptop.run("--cluster", "lab", "--proof", "cpu")
    assert 0 < lab.commands_run(user) - commands <= 3
    assert "nothing changed" in result.stdout and "source /home/" in result.stdout
    assert (snapshot(user.home), lab.logins(user, "login")) == (files, logins)
    assert set(lab.jobs(user)) <= set(jobs)
    assert laptop.json("--cluster", "lab", "--proof", "cpu")["changed"] is False


def test_a_submit_does_not_ask_the_queue_about_set_up_jobs_that_succeeded(veteran):
    add_playbook(veteran)
    on_slurm, asked = Submitter(veteran, "lab"), veteran.user.home / "asked"
    on_slurm.wrap("squeue", 'echo squeue >>~/asked; exec $real "$@"')
    veteran.user.run("echo 'PATH=$HOME/bin:$PATH' >.profile")  # the facts are read in a login shell
    veteran.work_in("project")
    on_slurm.shell("true", "--hold")
    assert not asked.exists()
    veteran.user.run("for f in .provision/jobs/probe-*/attempt-0/exit; do printf 1 >$f; done")
    on_slurm.shell("true", "--hold")
    assert asked.read_text() == "squeue\n"


def test_status_names_the_environment_that_lacks_a_proof(veteran):
    veteran.run("--cluster", "login", "--proof", "cpu", "--no-monitor")
    skipped = veteran.json("--cluster", "login", "--proof", "none", "--no-monitor")["proof"]
    assert skipped["summary"] == "unproven: no proof was run"  # which says nothing of earlier runs
    assert veteran.run("status").stdout.split()[-5:] == ["passed", "on", "the", "CPU", "gtx1060"]
    veteran.run("--cluster", "login", "--proof", "none", "--no-monitor", "--env", "other")
    *_, row, detail = veteran.run("status").stdout.splitlines()
    assert row.split()[-2:] == ["unproven", "other"]
    assert "other is unproven: no proof was run on this version" in detail


def test_the_gpu_proof_fails_honestly_and_its_gpu_readings_arrive(veteran, user, gpus):
    # Somebody else has the first GPU. Left to chance, a probe that is just ending may or may not have it.
    user.run("sbatch --gres=gpu:1 -o held --wrap 'echo $CUDA_VISIBLE_DEVICES; sleep 600'")
    assert wait_until(lambda: user.run("cat held", check=False).stdout, "a GPU to be taken") == "0\n"
    add_playbook(veteran)
    gpus.set_card("gpu1", utilization=64, used_mib=3, celsius=71, watts=119)
    result = veteran.run("--cluster", "lab", "--json", expect=1)
    assert "GPU proof" in result.error() and "NVIDIA driver" in result.error()
    proof = result.json["proof"]
    assert (proof["device"], proof["passed"]) == ("gpu", False)
    found = veteran.query(f'{{__name__=~"provision_gpu_.*", job_id="{proof["runs"][0]["job"]}"}}')
    assert {each["metric"]["__name__"]: float(each["value"][1]) for each in found}.items() >= {
        "provision_gpu_utilization_ratio": 0.64,
        "provision_gpu_memory_used_bytes": 3 << 20,
        "provision_gpu_memory_total_bytes": 6 << 30,
        "provision_gpu_temperature_celsius": 71,
        "provision_gpu_power_watts": 119,
    }.items()
    # The node has two GPUs; the job had one.
    assert {(each["metric"]["node"], each["metric"]["gpu"], each["metric"]["uuid"]) for each in found} == {
        ("gpu1", "1", "GPU-gpu1-1")
    }


@pytest.mark.slow
def test_another_partition_gets_its_own_environment(provisioned, veteran):
    document = veteran.json(
        "--cluster", "login", "--partition", "a100", "--torch", "2.7", "--proof", "cpu", "--no-monitor"
    )
    assert (document["env"], document["gpus"][0]["name"]) == ("a100", "NVIDIA A100-SXM4-40GB")
    assert "sm_80" in kernels_of(provisioned.user, document)
    assert document["env_python"] != provisioned.first_run.json["env_python"]
    assert veteran.json("status")["prometheus_url"] is None


@pytest.mark.slow
def test_a100_gets_the_newest_wheel(provisioned, veteran):
    document = veteran.json(
        "--cluster", "login", "--partition", "a100", "--env", "newest", "--proof", "cpu", "--no-monitor"
    )
    assert (document["build"]["torch"], document["build"]["variant"], document["proof"]["passed"]) == (
        "2.16.0",
        "cu132",
        True,
    )
    assert "sm_80" in kernels_of(provisioned.user, document)


def test_activating_by_hand_as_the_summary_says(provisioned):
    document = provisioned.first_run.json
    script = f"set -eu; {document['activate']}; command -v python; python -c 'import provision_agent'; conda deactivate"
    assert provisioned.user.run(script).stdout.split() == [document["env_python"]]


def test_a_dry_run_plans_and_changes_nothing(lab, user, laptop):
    result = laptop.run("--cluster", "login", "--partition", "a100", "--dry-run")
    for planned in ("probe", "conda", "torch 2.16.0+cu132", "agent", "proof"):
        assert planned in result.stdout
    assert laptop.json("--cluster", "login", "--dry-run")["changed"] is False
    assert not user.files_at_home() and not lab.jobs(user) and not laptop.home.exists()


def test_a_bare_gpu_node_needs_no_scheduler(provisioned, veteran):
    veteran.playbook("bare", host="bare", env={"name": "gtx1060"})
    document = veteran.json("--cluster", "bare", "--no-monitor", expect=1)
    assert document["gpus"][0]["name"] == "NVIDIA A100-SXM4-40GB" and document["proof"]["passed"] is False
    assert "NVIDIA driver" in document["error"]
    job = provisioned.user.home / ".provision/jobs" / document["proof"]["runs"][0]["job"]
    assert "GPU-bare-1" in next(job.glob("attempt-0/spool/system-bare-*")).read_text()


def test_bare_nodes_behind_a_host_are_each_asked(veteran):
    veteran.playbook(
        "nodes", host="gate", scheduler="ssh", nodes=["bare", "login", "gone[1-2]"], env={"name": "gtx1060"}
    )
    result = veteran.run("--cluster", "nodes", "--no-monitor", "--json", expect=1)
    assert "skipping gone2" in result.stderr
    assert [run["pool"] for run in result.json["proof"]["runs"]] == ["bare"]
    assert "NVIDIA driver" in result.json["error"]


def test_a_node_whose_folder_only_has_the_same_name_does_not_share_the_root(user, laptop):
    laptop.playbook("apart", host="gate", scheduler="ssh", nodes=["bare"], root="/tmp/{user}")
    result = laptop.run("--cluster", "apart", "--torch", "0.1", expect=2)
    assert "/tmp is not shared with bare" in result.stderr
    assert user.run("ls -A /tmp", host="gate").stdout == ""


def test_a_slurm_that_only_a_module_provides(veteran):
    veteran.playbook("lab", host="login", env={"modules": "slurm"})
    with slurm.only_as_a_module():
        document = veteran.json("--cluster", "lab", "--refresh", "--proof", "none", "--no-monitor")
    assert document["gpus"][0]["driver"] == "580.95.05"


def test_several_clusters_at_once(veteran):
    veteran.playbook("one", host="login", env={"name": "gtx1060"})
    veteran.playbook("two", host="bare", env={"name": "gtx1060"})
    result = veteran.run(
        "--cluster", "one,two,ssh://gate:9", "--proof", "none", "--no-monitor", "--json", expect=75
    )
    one, two, unreachable = result.json["clusters"]
    assert (one["gpus"][0]["capability"], two["gpus"][0]["capability"]) == ("6.1", "8.0")
    assert unreachable["exit_status"] == 75 and "gate" in result.error()
