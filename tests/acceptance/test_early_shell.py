"""`submit` and `jobs` start a shell on last time's login before they know that it is the one wanted."""

import json
import os
import shutil
import socket
from pathlib import Path

import psutil
import pytest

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
