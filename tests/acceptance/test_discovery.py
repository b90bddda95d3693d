"""`provision init`, `provision doctor`, and the first use of a shipped playbook."""

import pytest

from tests.lab import topology
from tests.lab.machines import on
from tests.lab.topology import HOSTS


def test_init_writes_a_playbook_that_works(user, laptop):
    found = laptop.json("init", "login", "--name", "mine")
    assert (found["scheduler"], found["partition"], found["scratch"]) == (
        "slurm",
        "gtx1060",
        "/scratch/{user}",
    )
    assert (found["modules"], found["reachable"]) == (["cuda/11.4", "python/system"], ["pypi", "conda-forge"])
    assert (
        "#   a100: 2 x a100; time limit 2-00:00:00" in found["playbook"]
        and len(found["playbook"].splitlines()) < 20
    )
    assert not user.files_at_home()
    assert laptop.json("--cluster", "mine", "--dry-run")["env_python"].startswith(
        f"/scratch/{user.name}/provision/"
    )
    assert "is there already" in laptop.run("init", "login", "--name", "mine", expect=2).error()


def test_init_sees_a_bare_node_with_no_internet(laptop):
    found = laptop.json("init", "gate")
    assert (found["scheduler"], found["reachable"]) == ("ssh", []) and "offline: true" in found["playbook"]


@pytest.mark.parametrize(
    ("keys", "stage", "status"),
    [
        ({"host": "login:9"}, "tcp", 75),
        ({"host": "login", "user": "nobody"}, "login", 77),
        ({"host": "login", "env": {"setup": "uenv miniconda"}}, "shell", 2),
        ({"host": "bare", "scheduler": "slurm"}, "scheduler", 2),
        ({"host": "login", "slurm": {"options": "--constraint=none"}}, "scheduler", 2),
        ({"host": "login", "root": "/bhome/{user}"}, "disk", 1),
    ],
)
def test_doctor_names_where_it_breaks_with_the_playbooks_hint(laptop, keys, stage, status):
    result = laptop.run(
        "doctor", laptop.playbook("lab", hints={stage: "ask the helpdesk"}, **keys), "--json", expect=status
    )
    *passed, failed = result.json["checks"]
    assert (failed["name"], failed["status"]) == (stage, "failed")
    assert [check["name"] for check in passed[:4]] == ["lookup", "tcp", "host_key", "login"]
    assert result.error().endswith("lab: ask the helpdesk")


def test_doctor_reports_a_shell_that_leaves(user, laptop):
    (user.home / ".bashrc").write_text("echo 'Your account has expired'; exit")
    document = laptop.json("doctor", "login", expect=1)
    assert document["stage"] == "shell" and "Your account has expired" in document["error"]


def test_doctor_reports_a_controller_that_is_down(laptop):
    on("login", "echo MessageTimeout=2 >>/etc/slurm/slurm.conf; kill -STOP $(cat /run/slurmctld.pid)")
    try:
        assert "Slurm does not answer" in laptop.run("doctor", "login", expect=75).error()
    finally:
        on("login", "sed -i /MessageTimeout/d /etc/slurm/slurm.conf; kill -CONT $(cat /run/slurmctld.pid)")


def test_a_generic_playbook_asks_once_and_keeps_the_answers(user, laptop):
    assert "slurm needs `host`" in laptop.run("doctor", "slurm", expect=2).error()
    config = user.ssh_config.read_text().replace(f"  User {user.name}\n", "")
    user.ssh_config.write_text(config)
    answers = ("login node", HOSTS["login"].address), ("user name", user.name), ("bastion", topology.BASTION)
    laptop.answering(["doctor", "slurm", "--no-daemon"], *answers)
    assert laptop.json("doctor", "slurm")["ok"]
    assert (laptop.home / "playbooks/slurm.yaml").read_text().startswith("extends: slurm\n")
