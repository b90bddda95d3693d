import ast
import os
import plistlib
import re
import shlex
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import click
import pytest

import provision
from provision.cli.commands import add_commands
from provision.cli.root import root
from provision.core import cluster_state, records
from provision.core.errors import ProvisionError
from provision.core.safe_text import printable
from provision.daemon import service

PACKAGE = Path(provision.__file__).parent


@pytest.mark.parametrize(
    "arguments",
    [
        ["--clustr", "a"],
        ["--cluster", "a", "--proof", "tpu"],
        ["--cluster", "a", "--wait", "soon"],
        ["daemon"],
        ["stauts"],
        ["--dry-run", "clean"],
        ["--cluster", ","],
        ["env"],
        ["open", "tensorboard", "--cluster", "local", "--gpus", "1"],
    ],
)
def test_bad_usage_is_one_line_a_hint_and_one_document(cli, arguments):
    result = cli(*arguments, "--json", expect=2)
    assert result.json["error"] in result.error()


def test_status_with_nothing_running_writes_nothing(cli, tmp_path):
    document = cli("--json", "status").json
    assert (document["prometheus_url"], document["grafana_url"], document["clusters"]) == (None, None, [])
    assert cli("daemon", "stop", "--json").json == {"stopped": False}
    assert not [*tmp_path.iterdir()]


def test_a_crash_goes_to_the_log(cli, write):
    write("provision-home/state/clusters/a.json", '{"format": 1, "name": "no time of use"}')
    log = re.search(r"\S+provision.log", cli("status", expect=1).error())[0]
    assert "Traceback" in Path(log).read_text()


def test_records_from_a_newer_release_are_refused_and_torn_ones_are_absent():
    assert records.decode(records.encode({"a": 1})) == {"a": 1}
    assert records.decode('{"format": 1, "a"') == {}
    with pytest.raises(ProvisionError, match="newer release"):
        records.decode('{"format": 2}')


def test_other_peoples_text_cannot_drive_the_terminal():
    assert (
        printable("a\x1b[2J\x1b]0;title\x07b\r\n\x9b[red] https://me:secret@host/")
        == "ab   [red] https://***@host/"
    )


@pytest.mark.parametrize(
    "arguments", [["--help"], ["__complete", "provision --cluster "], ["__complete", "provision logs "]]
)
def test_help_and_tab_import_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "provision", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert len(done.stdout.splitlines()) > 1 and "click" in imported
    assert not imported & {"paramiko", "ruamel.yaml", "rich", "requests", "provision.ssh.daemon_client"}


@pytest.mark.parametrize("module", ["click", "provision.cli.output", "provision.cli.submit"])
def test_ctrl_c_while_a_command_loads_prints_no_traceback(module):
    code = f"""
import signal, sys
def interrupt(event, details):
    if event == "import" and details[0] == {module!r}:
        signal.raise_signal(signal.SIGINT)
sys.addaudithook(interrupt)
from provision.cli import main
main()
"""
    done = subprocess.run([sys.executable, "-c", code, "rerun", "--help"], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (130, "", "")


def test_listing_jobs_imports_only_what_it_uses():
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "provision",
        "jobs",
        "--cluster",
        "local",
        "--no-daemon",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "provision.jobs.tracker" in imported
    assert not imported & {
        "paramiko",
        "tarfile",
        "packaging.specifiers",
        "pathspec",
        "rich.live",
        "provision.jobs.diagnosis",
    }


@pytest.mark.parametrize("module", ["provision.submit.smoke", "provision.daemon.server"])
def test_what_installs_packages_is_imported_only_to_install(module):
    command = [sys.executable, "-c", f"import sys, {module}; print(*sys.modules)"]
    imported = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert "provision.environments.readiness" in imported and "pypi_simple" not in imported


def test_a_submit_imports_no_web_client(tmp_path):
    """Once the default index has been looked up, which a lock file needs at every submit."""
    (tmp_path / "cache").mkdir()
    code = "import sys, provision.submit.submit, provision.core.sources as s; print(s.default_pypi(), *sys.modules)"
    options = {"env": os.environ | {"PROVISION_HOME": str(tmp_path)}, "text": True}
    first, second = (
        subprocess.check_output([sys.executable, "-c", code], **options).split() for _ in range(2)
    )
    assert first[0] == second[0] and "pypi_simple" in first
    assert not {"pypi_simple", "urllib.request"} & {*second}


ROOT = add_commands(root)


def every_command(command=ROOT, path=()):
    yield path, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from every_command(inner, (*path, name))


COMMANDS = dict(every_command())
each_command = pytest.mark.parametrize("path", COMMANDS, ids=" ".join)


@each_command
@pytest.mark.filterwarnings("error::UserWarning", "error::DeprecationWarning")
def test_every_commands_help_has_examples_that_parse(cli, write, monkeypatch, path):
    for name in ("exact.yml", "requirements.txt"):
        write(name, "")
    called = []
    for each, command in COMMANDS.items():
        monkeypatch.setattr(command, "callback", lambda each=each, **flags: called.append(each))
    examples = cli(*path, "--help").stdout.partition("For example:\n")[2].splitlines()
    assert examples
    for example in examples:
        program, *words = shlex.split(example.partition(" > ")[0])
        called.clear()
        cli(*words)
        assert program == "provision" and path in called


@each_command
def test_every_command_takes_json_and_explains_itself_and_its_flags(path):
    command = COMMANDS[path]
    options = {each.opts[0]: each.help for each in command.params if isinstance(each, click.Option)}
    assert {"--json", "--yes"} <= options.keys()
    assert not [name for name, text in options.items() if not text]
    assert not command.get_short_help_str(limit=90).endswith("...")


def test_help_groups_every_command_by_task_and_cuts_no_summary(cli):
    text = cli("--help").stdout
    listed = " ".join(text.partition("\nSet up:\n")[2].split())
    assert "\nRun jobs:\n" in text and "..." not in listed
    for name, command in ROOT.commands.items():
        assert listed.count(f"{name} {command.short_help}") == 1


def test_completion_gives_its_script_as_json_too(cli):
    script = cli("completion", "zsh").stdout
    assert script.startswith("#compdef provision\n")
    assert cli("completion", "zsh", "--json").json == {"shell": "zsh", "script": script}


@pytest.fixture
def tab(cli, tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))

    def offered(line):
        result = cli("__complete", f"provision {line}")
        assert not result.stderr
        return [each.partition("\t")[0] for each in result.stdout.splitlines()[1:]]

    return offered


def test_tab_offers_the_newest_jobs_first_and_only_the_named_clusters(tab):
    for cluster, job in [("a", "one-000001"), ("b", "two-000002"), ("b", "three-000003")]:
        cluster_state.remember_job(cluster, job, mail=None, checkout=None)
    assert tab("--cluster b cancel ") == ["last", "three-000003", "two-000002"]
    assert tab("metrics export --cluster a ") == ["last", "one-000001"]


def test_tab_offers_ssh_aliases_through_includes_but_no_patterns(tab, write):
    write(".ssh/config", "Include conf.d/* config\nHost one two *.edu !no # three\n  HostName four\n")
    write(".ssh/conf.d/lab", 'host="five" $(id)\nInclude ~/.ssh/config\n')
    write("other", "Host six\n")
    assert tab("init ") == ["five", "one", "two"]
    assert tab("--via one,t") == ["one,two"]
    assert tab("--ssh-config other init ") == ["six"]


@each_command
def test_tab_offers_every_commands_flags_and_writes_nothing(tab, tmp_path, path):
    assert tab(" ".join([*path, "--js"])) == ["--json"]
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize(
    "line", ["logs ", "--cluster ", "nonsense 'x", "submit --tiem 1 --wait \\", "run -- ls --"]
)
def test_tab_is_silent_about_broken_state_and_bad_lines(tab, write, tmp_path, line):
    write("provision-home/state/clusters/a.json", '{"format": 2}')
    assert tab(line) == []
    assert not [*tmp_path.rglob("*.log")]


def test_service_definitions_carry_an_awkward_home(monkeypatch):
    home = os.path.abspath('/a "b" 100% $c & <d>')  # noqa: PTH100
    monkeypatch.setenv("PROVISION_HOME", home)
    assert '"/a \\"b\\" 100%% $$c & <d>"\nRestart=on-failure' in service.service_for("linux").definition
    assert plistlib.loads(service.service_for("darwin").definition.encode())["ProgramArguments"][-1] == home
    arguments = ElementTree.fromstring(service.service_for("win32").definition).find(".//{*}Arguments").text
    assert arguments == subprocess.list2cmdline(["-m", "provision.daemon", home])


def test_only_one_module_knows_posix():
    """mypy, run for Windows too, catches the standard library's POSIX-only names; this catches the rest."""
    posix_only = {
        "fcntl",
        "pwd",
        "grp",
        "termios",
        "pty",
        "resource",
        "start_new_session",
        "preexec_fn",
        "pass_fds",
    }
    exempt = {
        PACKAGE / name
        for name in ("core/platform/system.py", "core/platform/console.py", "ssh/helpers/session.py")
    }
    for path in set(PACKAGE.rglob("*.py")) - exempt:
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        assert not posix_only & {
            getattr(node, "arg", None) or getattr(node, "name", None) for node in nodes
        }, path
