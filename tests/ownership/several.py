"""Two clusters that are folders on this machine, each with one GPU, and the daemon's part played by hand."""

import json
import os
import re
import subprocess
import time

import pytest

from provision.core.ui import UI
from provision.jobs.tracker import Tracker
from provision.moves import journal, mover
from provision.ssh.connector import Connector
from tests.lab.machines import wait_until
from tests.trust.conftest import put

SMI = """#!/bin/sh
case $1 in --query-gpu=index,uuid,memory.used*) echo "0, GPU-0, 0, 40000, 0, A100, Disabled" ;; esac
"""


def connect(candidate):
    return Connector(candidate.settings, UI(), read_only=True)


def timer_with_no_wait(path):
    return re.sub(r"(?m)^WAIT_S=\d+$", "WAIT_S=0", path.read_text())


def run_out_timers(*roots):
    for timer in (each for root in roots for each in root.glob("jobs/*/timer.sh")):
        subprocess.run(["sh"], input=timer_with_no_wait(timer), text=True, check=True, capture_output=True)
        assert not timer.with_name("held").exists()


class Several:
    def __init__(self, world, project):
        self.world, self.project, self.messages = world, project, []
        self.roots = {name: world.top / name for name in "ab"}
        for name, root in self.roots.items():
            self.playbook(name, root=str(root))
        put(world.top / "bin/nvidia-smi", SMI).chmod(0o755)
        world.patch.setenv("PATH", f"{world.top}/bin:{os.environ['PATH']}")
        world.patch.setattr(mover, "PATIENCE_S", 0)
        self.restart_daemon()

    def playbook(self, name, **keys):
        keys = {"transport": "local", "scheduler": "ssh", "job": {"preflight": False}} | keys
        put(self.project.laptop / f"provision/playbooks/{name}.yaml", json.dumps(keys))

    def __call__(self, *words, expect=0):
        self.project._stand_here()
        return self.world.cli(*words, expect=expect)

    def submit(self, *flags, script="true", to="a,b", expect=0):
        """Each run of it adds its folder to `runs`."""
        command = ["sh", "-c", f'echo "$PROVISION_WORK" >>{self.world.top}/runs; {script}']
        flags = ["--json", "--no-env", "--no-monitor", *(["--cluster", to] if to else []), *flags]
        return self("submit", *flags, "--", *command, expect=expect)

    def stuck(self, *flags, **keys):
        """A job that waits on a, while b has since come free."""
        self.fill("a"), self.fill("b")
        submitted = self.submit(*flags, **keys).json
        assert submitted["cluster"] == "a"
        self.free("b")
        return submitted["job"]

    @property
    def ran_on(self):
        path = self.world.top / "runs"
        lines = path.read_text().splitlines() if path.exists() else []
        return [line.removeprefix(f"{self.world.top}/").partition("/")[0] for line in lines]

    def fill(self, name):
        attempt = self.roots[name] / "other/attempt-0"
        lease = put(attempt / "notes", "wants=1\ngpus=0\n").with_name("lease")
        lease.touch()
        os.utime(lease, (time.time() + 3600,) * 2)
        turns = self.roots[name] / "turns" / os.uname().nodename
        turns.mkdir(parents=True, exist_ok=True)
        (turns / "0").symlink_to(attempt)

    def free(self, name):
        (self.roots[name] / "turns" / os.uname().nodename / "0").unlink()

    def restart_daemon(self):
        self.mover = mover.Mover(connect, lambda *message: self.messages.append(" ".join(message)))

    def tend(self):
        if jobs := journal.load_all():
            connector = connect(jobs[0].candidate(jobs[0].at))
            tracker = Tracker(connector, connector.to_login_node(), UI())
            self.mover.tend(jobs, lambda: (tracker.read(), time.time()))

    def until_quiet(self):
        """No copy is left waiting, running or held."""

        def unfinished():
            attempts = self.world.top.glob("[ab]/jobs/*/attempt-*")
            return [each for each in attempts if not (each / "exit").exists()]

        wait_until(lambda: not unfinished(), "every copy to end", 30)


@pytest.fixture
def several(world, project):
    yield Several(world, project)
    for job in world.top.glob("[ab]/jobs/*"):
        (job / "cancelled").touch()
        (job / "held").unlink(missing_ok=True)
