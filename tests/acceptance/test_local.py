"""`--cluster local`, with no lab and no configuration."""

import shutil
import subprocess
import sys

import psutil
import pytest

from tests.acceptance.laptop import Laptop


@pytest.mark.skipif(sys.platform == "win32", reason="Windows itself cannot be provisioned")
@pytest.mark.long
def test_this_machine_from_nothing_to_metrics_and_back(tmp_path):
    laptop = Laptop(tmp_path / "a folder with spaces")
    try:
        document = laptop.json("--cluster", "local")
        assert document["changed"] and document["proof"]["passed"]
        assert (document["build"]["variant"] == "cpu") == (not document["gpus"])
        script = f"{document['activate']} && python -c 'import torch, torchvision; print(torch.__version__)'"
        printed = subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True).stdout
        assert printed.startswith(document["build"]["torch"])
        assert laptop.query('provision_training_metric{cluster="local", name="loss"}')
        assert "nothing changed" in laptop.run("--cluster", "local").stdout
        assert not [*(laptop.folder / "home").iterdir()]

        daemon = psutil.Process(laptop.json("status")["daemon"]["pid"])
        servers = daemon.children()  # Prometheus, and its proxy
        assert {each.laddr.ip for server in servers for each in server.net_connections()} == {"127.0.0.1"}
        assert laptop.json("daemon", "stop") == {"stopped": True}
        assert not psutil.wait_procs([daemon, *servers], timeout=10)[1]
        assert laptop.json("status")["prometheus_url"] is None
    finally:
        laptop.close()
        shutil.rmtree(laptop.home)
