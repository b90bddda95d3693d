"""Sites that forbid or demand options, by real job_submit rules."""

import pytest

from tests.acceptance.jobs import Submitter
from tests.acceptance.laptop import Laptop
from tests.acceptance.test_slurm_jobs import slurms_view
from tests.lab import slurm

NO_MEM = "not allowed on this cluster. | Each GPU comes with its share of the node's memory. | Remove --mem,"


def count_sbatch_calls(site):
    site.wrap("sbatch", 'echo "$*" >>~/calls; exec $real "$@"')

    def since():
        path = site.user.home / "calls"
        calls = path.read_text().splitlines()
        path.unlink()
        return calls

    return since


@pytest.mark.parametrize(
    ("rules", "said"),
    [
        (["no_partition"], "leaves out --partition"),
        (["no_mem"], "leaves out --mem"),
        (["no_cpus"], "leaves out --cpus-per-task"),
        (["no_gres"], "asks for GPUs with --gpus-per-node"),
        (["need_gpu_type"], "names the GPU type"),
        (["need_account"], "adds --account=vision"),
        (["need_qos"], "adds --qos=normal"),
        (
            slurm.RULES,
            "leaves out --mem, leaves out --cpus-per-task, adds --account=vision, adds --qos=normal,"
            " asks for GPUs with --gpus-per-node, leaves out --partition",
        ),
    ],
    ids=lambda value: "" if isinstance(value, str) else value[0] if len(value) == 1 else "all",
)
def test_a_form_that_the_site_takes_is_found_and_remembered(on_slurm, tmp_path, rules, said):
    slurm.add_accounts(on_slurm.user, "vision")
    slurm.set_rules(on_slurm.user, *rules)
    calls, command = count_sbatch_calls(on_slurm), ["--json", "--", "sh", "-c", "echo $SLURM_GPUS_ON_NODE"]
    first = on_slurm.laptop.run(*on_slurm.arguments(*command))
    assert f"on this cluster, provision {said}.\n" in first.stderr and len(calls()) <= 14
    assert on_slurm.output(first.json["job"]) == "1\n"
    other = Laptop(tmp_path / "other", on_slurm.user)
    assert (
        "refused" not in other.run(*on_slurm.arguments("--no-daemon", *command)).stderr and len(calls()) == 1
    )


def test_what_the_user_asked_for_is_never_altered_and_the_site_says_why(on_slurm):
    laptop = on_slurm.laptop
    slurm.set_rules(on_slurm.user, "no_mem")
    calls = count_sbatch_calls(on_slurm)
    laptop.write("job.sh", "#!/bin/bash\n#SBATCH --mem=300M\necho hello\n")
    assert NO_MEM in laptop.run(*on_slurm.arguments("job.sh"), expect=2).error() and len(calls()) <= 2
    assert NO_MEM in laptop.json(*on_slurm.arguments("--dry-run", "job.sh"))["refusal"]
    assert (
        NO_MEM
        in laptop.run("shell", "--cluster", "login", "--no-env", "--mem", "1G", "true", expect=2).error()
    )
    laptop.playbook("site", host="login", slurm={"options": "--mem=1G"})
    assert NO_MEM in laptop.run("doctor", "site", expect=2).error()
    assert NO_MEM in laptop.run("--cluster", "site", expect=2).error()
    slurm.set_rules(on_slurm.user, "no_partition")
    for flags in (["--cluster", "login", "--partition", "a100"], ["--cluster", "named"]):
        laptop.playbook("named", host="login", slurm={"partition": "a100"})
        assert "Do not choose" in laptop.run("submit", *flags, "--no-env", "--", "true", expect=2).error()
    assert not (on_slurm.user.home / ".provision/slurm-rules.json").exists()


def test_no_account_is_picked_among_several(on_slurm):
    slurm.add_accounts(on_slurm.user, "vision", "speech")
    slurm.set_rules(on_slurm.user, "need_account", "no_mem")
    error = on_slurm.laptop.run(*on_slurm.arguments("--", "true"), expect=2).error()
    assert "yours are speech, vision" in error and "the project to charge" in error
    assert "Account=speech" in slurms_view(on_slurm, on_slurm.shell("true", "--account", "speech"))


def test_a_script_a_smoke_test_a_dry_run_and_doctor(on_slurm):
    laptop = on_slurm.laptop
    slurm.set_rules(on_slurm.user, "no_partition", "need_nodes")
    assert "if provision leaves out --partition" in laptop.run("doctor", "login").stdout
    laptop.write("job.sh", "#!/bin/bash\n#SBATCH --gres=gpu:a100:1\nuname -n\n")
    plan = laptop.json(*on_slurm.arguments("--dry-run", "job.sh"))
    assert plan["refusal"] is None and "--partition" not in plan["script"] and "gpu2" in plan["estimate"]
    assert not on_slurm.user.files_at_home()
    assert on_slurm.output(on_slurm.submit("job.sh")) == "gpu2\n"
    slurm.set_rules(on_slurm.user, "min_time")
    said = laptop.run(*on_slurm.arguments("--smoke", "--", "true")).stderr
    assert "asks for at least 30 minutes" in said and "The smoke test passed" in said


def test_a_playbook_states_the_rules_and_switches_off_defaults(laptop):
    rules = {
        "omit": "partition, --mem, cpus, time",
        "gpu_option": "gpus",
        "partition": "a100",
        "options": "--nodes=1",
    }
    site = Submitter(laptop, laptop.playbook("site", host="login", slurm=rules))
    slurm.set_rules(site.user, "no_partition", "no_mem", "no_cpus", "no_gres", "need_gpu_type")
    calls = count_sbatch_calls(site)
    assert site.output(site.shell("uname -n")) == "gpu2\n"
    (call,) = calls()
    assert "--gpus=a100:1" in call and "--time" not in call


@pytest.mark.long
def test_setting_up_and_submitting_with_no_playbook(first_install, lab, tmp_path):
    from tests.acceptance.first_install import UID

    user = lab.add_user(uid=UID)
    first_install.copy_package_cache(user.home / ".provision")
    slurm.set_rules(user, "no_partition", "no_mem", "min_time")
    site = Submitter(laptop := Laptop(tmp_path / "laptop", user), "login")
    site.flags.remove("--no-env")
    ready = laptop.run("--cluster", "login", "--proof", "cpu", "--json", "--no-monitor", "--no-daemon")
    assert "leaves out --mem, leaves out --partition, asks for at least 30 minutes" in ready.stderr
    assert ready.json["proof"]["passed"] and ready.stderr.count("refused") == 1
    job = site.submit("--no-daemon", "--", "python", "-c", "import torch; print(torch.__version__)")
    try:
        assert site.output(job) == "2.7.1+cu126\n"
    finally:
        laptop.close()
