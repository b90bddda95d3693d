"""Each mistake gives one line of cause, a hint, the right exit status, and leaves nothing half-made."""

import pytest

from tests.lab import sshd
from tests.lab.machines import on


@pytest.fixture(autouse=True)
def nothing_is_half_made(lab, user):
    yield
    assert not user.files_at_home() and not lab.jobs(user)


def assert_nothing_runs(laptop):
    status = laptop.json("status")
    assert (status["daemon"]["running"], status["prometheus_url"], status["clusters"]) == (False, None, [])


def test_a_wrong_host_behind_the_bastion(laptop):
    assert "logn" in laptop.run("--cluster", "logn", "--via", "bastion", expect=75).error()
    assert_nothing_runs(laptop)


def test_a_host_that_cannot_be_reached_without_its_bastion(laptop):
    result = laptop.run("--cluster", "10.88.1.10", "--json", expect=75)
    assert "cannot reach 10.88.1.10 on port 22" in result.error()
    assert result.json["stage"] == "tcp"
    assert_nothing_runs(laptop)


def test_a_refused_key(lab, user, laptop):
    user.authorize()
    assert "bastion refused the login" in laptop.run("--cluster", "login", expect=77).error()
    assert lab.sshd_log("bastion").count(f"Failed publickey for {user.name} ") == 1
    assert_nothing_runs(laptop)


@pytest.mark.parametrize("transport", ["fabric", "ssh"])
@pytest.mark.parametrize("host", ["bastion", "login"])
def test_a_changed_host_key_is_refused_whatever_the_flags(lab, user, laptop, tmp_path, host, transport):
    impostor = sshd.public(sshd.make_key(tmp_path / "other"))
    user.known_hosts.write_text(sshd.known_hosts().replace(sshd.public(sshd.KEYS / host), impostor))
    user.write_ssh_config("StrictHostKeyChecking no")
    laptop.playbook("lab", host="login", transport=transport)
    error = laptop.run("--cluster", "lab", "--yes", expect=1).error()
    assert f"host key of {host} has changed" in error and str(user.known_hosts) in error
    assert not lab.logins(user, host)
    assert_nothing_runs(laptop)


def test_an_unknown_partition(laptop):
    error = laptop.run(
        "--cluster", laptop.playbook("lab", host="login", slurm={"partition": "a10"}), expect=2
    ).error()
    assert "no partition 'a10'" in error and "did you mean 'a100'" in error


def test_a_misspelt_playbook_key(lab, user, laptop):
    path = laptop.write("lab.yaml", "host: login\nslurm:\n  partiton: a100\n")
    error = laptop.run("--cluster", path, expect=2).error()
    assert f"{path}:3" in error and "did you mean 'partition'" in error
    assert not lab.logins(user, "bastion") and not laptop.home.exists()


def test_a_job_that_slurm_refuses(laptop):
    laptop.playbook("lab", host="login", slurm={"options": ["--constraint=no-such-feature"]})
    assert "Slurm refused the job: Invalid feature" in laptop.run("--cluster", "lab", expect=2).error()


def test_an_unknown_module(laptop):
    laptop.playbook("lab", host="login", env={"modules": ["pyhton/system"]})
    assert "pyhton/system" in laptop.run("--cluster", "lab", expect=2).error()


def test_a_root_that_cannot_be_written(laptop):
    laptop.playbook("lab", host="login", root="/usr/{user}/provision")
    assert "you cannot write to /usr" in laptop.run("--cluster", "lab", expect=1).error()


def test_a_driver_that_no_build_supports(laptop, gpus):
    gpus.set_card("bare", "k80")
    assert "no build supports this driver: Tesla K80" in laptop.run("--cluster", "bare", expect=1).error()


def test_a_broken_driver_is_never_taken_for_no_gpu(laptop, gpus):
    gpus.set_card("bare", fault="mismatch")
    assert "version mismatch" in laptop.run("--cluster", "bare", expect=1).error()


@pytest.mark.parametrize(
    ("mount", "complaint"),
    [("size=200m", "GiB of space or quota left"), ("size=20g,nr_inodes=500", "more files")],
)
def test_too_little_room_is_found_before_installing(user, laptop, mount, complaint):
    folder = f"/tmp/{user.name}"
    on("bare", f"mkdir {folder}; mount -t tmpfs -o {mount},mode=777 tmpfs {folder}")
    laptop.playbook("lab", host="bare", root=f"{folder}/provision")
    assert complaint in laptop.run("--cluster", "lab", expect=1).error()
    assert on("bare", f"ls -A {folder}; umount {folder}").stdout == ""
