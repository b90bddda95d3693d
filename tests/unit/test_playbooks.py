import time
from pathlib import Path

import pytest

from provision.config.playbook_folders import user_folder
from provision.config.settings import default_cluster, load_settings
from provision.core import cluster_state, units
from provision.core.errors import UsageError
from provision.core.home import shipped_folder
from provision.core.ui import UI
from provision.core.units import expand_nodes
from provision.ssh import first_use

AS_TYPED = """host: login.example.edu   # the login node
user: 0123
via: gw1.example.edu, gw2.example.edu
driver: 460.90
gpu: V100
offline: yes
root: /scratch/{user}/provision
env:
  python: 3.10
  torch: \u201c>=2.4\u201d
  modules: cuda/11.8 gcc
  vars: {SEED: 007, FLAG: no}
  setup:
job: {time: 2:15:00, memory: 32G}
"""


@pytest.mark.parametrize(
    "saved",
    [
        AS_TYPED.encode(),
        AS_TYPED.replace("\n", "\r\n").encode("utf-8-sig"),
        AS_TYPED.encode("utf-16"),
        f"```yaml\n{AS_TYPED}```\n".encode(),
        AS_TYPED.encode() + "# café".encode("cp1252"),
        f"---\n{AS_TYPED.replace('  ', chr(0xA0) * 2)}...\n".encode(),
    ],
)
def test_a_playbook_as_people_type_and_save_it(write, saved):
    playbook = load_settings(str(write("site.yaml", saved))).playbook
    assert (playbook.user, playbook.via, playbook.driver) == (
        "0123",
        ["gw1.example.edu", "gw2.example.edu"],
        "460.90",
    )
    assert (playbook.env.python, playbook.env.torch, playbook.env.modules) == (
        "3.10",
        ">=2.4",
        ["cuda/11.8", "gcc"],
    )
    assert (playbook.env.vars, playbook.offline) == ({"SEED": "007", "FLAG": "no"}, True)
    assert units.seconds(playbook.job.time) == 8100


@pytest.mark.parametrize(
    ("text", "cause", "hint"),
    [
        ("host: a\nhots: b", "site.yaml:2: unknown key 'hots'", "did you mean 'host'?"),
        ("host: a\nslurm:\n  acount: b", "site.yaml:3: unknown key 'slurm.acount'", "'account'"),
        ("host: a\npartition: b", "site.yaml:2", "'partition', under slurm:"),
        ("env:\n  host: a", "site.yaml:2", "'host', not indented"),
        ("env:\n  repos:\n    - ulr: a", "site.yaml:3", "'url'"),
        ("Host: a", "unknown key 'Host'", "'host'"),
        ("scheduler: slrum", "site.yaml:1: scheduler cannot be 'slrum'", "'slurm'"),
        ("host: a\nhost: b", "site.yaml:2: 'host' is already set on line 1", "keep one"),
        ("env:\n\tpython: 3.10", "site.yaml:2", "tabs"),
        ("host:a", "key: value", "space after each colon"),
        ("root: scratch/me", "site.yaml:1: root", "keys.md"),
        ("env:\n  python: three", "site.yaml:2: env.python", "3.12"),
        ("env:\n  vars: {A-B: c}", "variable's name", "keys.md"),
        ("job: {time: soon}", "not a duration", "keys.md"),
        ("slurm: gpu", "slurm has the wrong form", "keys indented"),
        ("host: -oProxyCommand=id", "is not a host", "keys.md"),
        ("extends: prnce", "no playbook", "'prince'"),
        ("extends: ./site.yaml", "extends itself", "remove"),
        ("a: &a [*a]", "nested too deeply", "alias"),
        ("host: a\n---\nhost: b", "more than one", "---"),
        ("user: josé".encode("cp1252"), "site.yaml:1: this value is not in UTF-8", "save"),
        ("host: a\0", "not a text file", "UTF-8"),
    ],
)
def test_a_mistake_names_its_place_and_the_way_out(write, text, cause, hint):
    with pytest.raises(UsageError) as raised:
        load_settings(str(write("site.yaml", text)))
    assert cause in raised.value.cause and hint in raised.value.hint


def test_flags_over_the_project_over_the_playbook_over_its_parent(write, monkeypatch):
    write(
        "provision-home/playbooks/gorina.yaml",
        "extends: gorina\nhost: mine\nenv: {python: '3.9', torch: '2.1', modules: [a]}",
    )
    project = write(
        "My Thesis/provision.yaml",
        """cluster: gorina
env: {requirements: requirements.txt, python: "3.11", torch: "2.2"}
job: {gpus: 1, cpus: 8, memory: 32G, time: 4h}
datasets: {imagenet: {gorina: "/scratch/{user}/in1k"}}
outputs: [checkpoints]""",
    )
    monkeypatch.chdir(write("My Thesis/src/a.py", "").parent)
    settings = load_settings(default_cluster(Path.cwd()), {"env": {"torch": "2.3", "python": None}})
    env = settings.playbook.env
    assert (env.torch, env.python, env.modules, env.install_on) == ("2.3", "3.11", ["a"], "job")
    assert (Path(env.requirements), settings.project_name) == (
        project.with_name("requirements.txt"),
        "My-Thesis",
    )
    assert set(settings.playbook.ask) == {"user"}


def test_with_no_project_the_cluster_is_the_one_last_used():
    with pytest.raises(UsageError):
        default_cluster(Path.cwd())
    for name in ("first", "second", "first"):
        cluster_state.remember(name)
        time.sleep(0.02)
    assert default_cluster(Path.cwd()) == "first"


@pytest.mark.parametrize("name", ["prince", "mlp", "ncc", "gorina", "soc", "slurm", "ssh", "local"])
def test_shipped_playbooks_load_and_say_what_they_are(name):
    settings = load_settings(name)
    assert settings.playbook.description and ("user" in settings.playbook.ask) == (name != "local")
    follows_guide = "not tried on the live site" in (shipped_folder("playbooks") / f"{name}.yaml").read_text()
    assert follows_guide == (name not in ("slurm", "ssh", "local"))


class Answers(UI):
    def __init__(self, *answers):
        self.answers = list(answers)

    def ask(self, kind, text):
        return self.answers.pop(0)


def test_first_use_asks_only_for_what_is_missing_and_only_once(write):
    config = write("ssh_config", "Host prince.hpc.nyu.edu\n  User ab1234\n")
    first_use.completed(load_settings("prince", ssh_config=config), Answers(""), keep_answers=True)
    assert (user_folder() / "prince.yaml").read_text() == "extends: prince\nvia: []\n"
    first_use.completed(load_settings("prince", ssh_config=config), Answers(), keep_answers=True)
    again = first_use.completed(
        load_settings("prince", ssh_config=write("empty", "")), Answers("007"), keep_answers=True
    )
    assert again.playbook.user == load_settings("prince").playbook.user == "007"


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90", 90),
        ("10m", 600),
        ("1h30m", 5400),
        ("2 hours", 7200),
        ("8:00", 480),
        ("2:15:00", 8100),
        ("1-12", 129600),
    ],
)
def test_durations(text, seconds):
    assert units.seconds(text) == seconds


def test_node_ranges():
    assert expand_nodes(["g[08-10,2].x", "a[1-2]b[1]", "solo"]) == [
        "g08.x",
        "g09.x",
        "g10.x",
        "g2.x",
        "a1b1",
        "a2b1",
        "solo",
    ]
    for bad in ("g[1-999999999]", "g[a-c]"):
        with pytest.raises(UsageError):
            expand_nodes([bad])
