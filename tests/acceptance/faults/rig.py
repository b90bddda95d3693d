"""One user, laptop and cluster for all the rounds, so that what one leaves behind can trip the next."""

import json
import re
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property

import requests

from tests.acceptance.faults import points
from tests.acceptance.laptop import Laptop, Result
from tests.lab import containers, held_link, slurm_outages, volumes
from tests.lab.machines import on, wait_until
from tests.lab.topology import STATE

NOT_YET = 75


class Rig:
    def __init__(self, user, folder, prometheus, fixture, undo):
        self.user, self.fixture, self._prometheus, self._undo = user, fixture, prometheus, undo
        self.scratch = undo.enter_context(volumes.mounted(STATE / "scratch" / user.name))
        self.laptop_disk = undo.enter_context(volumes.mounted(folder))
        self.link = undo.enter_context(held_link.before_bastion(user))
        self.cluster_points = undo.enter_context(points.on_cluster(user))
        undo.enter_context(containers.fuse_on("login", "gpu1"))
        undo.enter_context(slurm_outages.spools_on_small_disks())
        self.laptop = self.root = None
        undo.enter_context(self.new_laptop("first"))
        self.kept = {}  # what activities make once

    @contextmanager
    def new_laptop(self, name):
        """With a new root on the cluster."""
        before, laptop = (self.laptop, self.root), Laptop(self.laptop_disk / name, self.user)
        laptop.environment["PATH"] += f":{self._prometheus.parent}"
        laptop.playbook("site", host="login", root=f"/scratch/{{user}}/{name}")
        self.laptop, self.root = laptop, self.scratch / name
        try:
            yield
        finally:
            self.laptop, self.root = before
            laptop.close()

    @cached_property
    def registry(self):
        self._undo.enter_context(containers.site_apptainer())
        address = self._undo.enter_context(containers.on_laptop())
        containers.serve_in_lab()
        return address

    def outcome(self, command):
        try:
            stdout, stderr = command.communicate(timeout=600)
        finally:
            command.kill()
        has_begun = re.search(r'cli/__init__\.py", line \d+, in main', stderr)
        is_pythons_own = stderr.rstrip().endswith("KeyboardInterrupt") and not has_begun
        assert "unexpectedly" not in stderr and ("Traceback" not in stderr or is_pythons_own), stderr
        return Result(command.returncode, stdout, stderr)

    def run(self, *arguments):
        """As the user would: once, or for as long as it says "not yet". Returns its JSON."""
        for _ in range(5):
            result = self.outcome(self.laptop.start_json(*arguments))
            if result.status != NOT_YET:
                break
            time.sleep(1)
        assert document_in(result), result.stderr
        return result.json

    def await_empty_queue(self):
        wait_until(
            lambda: not on("login", f"squeue -h -u {self.user.name}").stdout, "the queue to empty", 120
        )

    def cancel_all(self):
        on("login", f"scancel --user={self.user.name}")
        self.await_empty_queue()

    def await_samples(self, job, name, values):
        """Prometheus must come to hold these, each once."""
        assert self.samples(job, name, len(values)) == sorted(values)

    def samples(self, job, name, count):
        """Those in Prometheus, once there are that many."""
        found, url = [], None

        def has_all():
            nonlocal found, url
            url = url or self.laptop.json("status")["prometheus_url"]
            query = {"query": f'provision_training_metric{{job_id="{job}", name="{name}"}}[1d]'}
            with suppress(OSError, KeyError), requests.Session() as session:  # it may be starting again
                session.trust_env = False
                series = session.get(f"{url}/api/v1/query", params=query, timeout=30).json()["data"]["result"]
                found = sorted(float(value) for each in series for _, value in each["values"])
            return len(found) >= count

        with suppress(TimeoutError):
            wait_until(has_all, "the samples", 120)
        return found


def document_in(result):
    """What a command printed, if it got as far as a result."""
    document = json.loads(result.stdout) if result.stdout.endswith("}\n") else {}
    return None if "hint" in document else document


@contextmanager
def open_rig(*parts):
    with ExitStack() as undo:
        yield Rig(*parts, undo)
