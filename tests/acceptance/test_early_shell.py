"""`submit` and `jobs` start a shell on last time's login before they know that it is the one wanted."""

import json
import os
import shutil
import socket
from pathlib import Path

import psutil
import pytest

from provision.ssh.private_socket import HANDSHAKE_TIMEOUT_S
from tests.lab.topology import HOSTS

NOBODY = 65534


def test_a_name_that_now_leads_elsewhere_gets_no_script_on_its_old_login(user, on_bare):
    on_bare.cluster = "work"
    user.write_ssh_config(f"Host work\n  HostName {HOSTS['login'].address}\n  ProxyJump bastion")
    assert on_bare.show(on_bare.shell("true", "--hold"))["slurm_id"]
    user.write_ssh_config(f"Host work\n  HostName {HOSTS['bare'].address}\n  ProxyJump bastion")
    assert on_bare.output(on_bare.shell("uname -n", "--gpus", "0")).split() == ["bare"]


@pytest.mark.parametrize("is_taken", [False, True])
def test_a_dead_daemon_is_replaced_and_whoever_took_its_address_hears_nothing(on_slurm, is_taken):
    laptop, job = on_slurm.laptop, on_slurm.shell("true", "--hold")
    record = json.loads((laptop.home / "state/daemon/daemon.json").read_text())
    (daemon := psutil.Process(record["process"]["pid"])).kill()
    psutil.wait_procs([daemon], timeout=10)
    with socket.socket(socket.AF_UNIX) as impostor:
        if is_taken:
            shutil.rmtree(folder := Path(record["socket_folder"]))
            folder.mkdir()
            os.chown(folder, NOBODY, NOBODY)
            impostor.bind(record["address"])
            impostor.listen()
            impostor.setblocking(False)
        assert [each["job"] for each in laptop.json("jobs")["jobs"]] == [job]
        if is_taken:
            with pytest.raises(BlockingIOError):
                impostor.accept()


def test_a_job_under_another_user_name_is_found_by_the_command_that_submit_prints(lab, user, on_bare):
    (other := lab.add_user()).authorize(user.key)
    on_bare.finish(on_bare.shell("true"))
    said = on_bare.laptop.run(*on_bare.arguments("--user", other.name, "--", "id", "-un")).stdout
    label, program, *arguments = said.splitlines()[-1].split()
    assert (label, program) == ("next", "provision")
    assert on_bare.laptop.run(*arguments).stdout == f"{other.name}\n"


def test_a_hung_daemon_does_not_hold_up_a_usage_error(on_bare):
    on_bare.finish(on_bare.shell("true"))
    daemon = psutil.Process(on_bare.laptop.json("status")["daemon"]["pid"])
    daemon.suspend()
    try:
        command = on_bare.laptop.start("submit")
        assert command.wait(HANDSHAKE_TIMEOUT_S) == 2
    finally:
        daemon.resume()
