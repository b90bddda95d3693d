import pytest

from provision.jobs.ledger import ledger_functions
from provision.ssh.script import LIBRARY
from tests.lab import containers, late_files
from tests.lab.machines import on, wait_until


@pytest.mark.slow
def test_a_host_that_looked_for_a_file_sees_it_late(user):
    folder = f"/scratch/{user.name}"

    def is_seen(name):
        return on("login", f"test -e {folder}/{name}", check=False).returncode == 0

    with containers.fuse_on("login"), late_files.shown_late(folder, 10, "login"):
        assert not is_seen("awaited")
        on("gpu1", f"cd {folder}; touch awaited unawaited")
        assert is_seen("unawaited") and not is_seen("awaited")
        wait_until(lambda: is_seen("awaited"), "the file to show")


def test_watching_a_set_up_job_does_not_hide_its_result(user):
    folder = f"/scratch/{user.name}"
    look = f"{LIBRARY}\n{ledger_functions(False)}\nsection() {{ :; }}; cd {folder}; report_results job"
    with containers.fuse_on("login"), late_files.shown_late(folder, 60, "login"):
        on("gpu1", f"cd {folder}; mkdir -p job/attempt-0; touch job/command.sh")
        assert not on("login", look, check=False).stdout
        on("gpu1", f"cd {folder}/job; echo passed >attempt-0/result; echo said >output.log")
        assert on("login", look).stdout.split() == ["passed", "said"]
