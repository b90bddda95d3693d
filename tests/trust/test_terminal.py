"""A cluster's words on the screen."""

import re

import pytest

from provision.cli.output import report_crash, report_error, show, table
from provision.core import terminal
from provision.core.errors import ProvisionError
from provision.core.home import state_folder
from provision.ssh.authentication import Authentication
from provision.ssh.ssh_config import Hop
from tests.acceptance.laptop import Laptop
from tests.spools import write_run
from tests.trust.conftest import plant_job

NASTY = "A\x1b]52;c;aWQ=\x07\x1b[2J\x1bc\x9b1A\x08\u202e\u2066\u2028[bold]Z"
FORGED = f"{NASTY}\rerror: forged\nhint: forged"
OBEYED = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


@pytest.mark.parametrize(
    "command",
    [
        "jobs",
        "jobs last",
        "explain",
        "top --once",
        "pull -n",
        "metrics export --resources",
    ],
)
def test_no_command_shows_more_than_the_text(cli, root, command):
    log, notes = f"RuntimeError: {NASTY}", {"node": NASTY, "stopped": NASTY}
    folder = plant_job(root, log=log, status=1, notes=notes, name=FORGED, command=FORGED)
    (folder / "work" / FORGED).touch()
    write_run(folder / "attempt-0/spool", 30, gpus=[0])
    for path in (folder / "attempt-0/spool").glob("*.jsonl"):
        path.write_text(path.read_text().replace('"gpu1"', '"A\\u001b[2J\\nerror: forged"'))
    for flags in ([], ["--json"]):
        result = cli(*command.split(), *flags)
        screen = result.stdout + result.stderr
        assert re.search(r"forged|\[bold\]|A \[2", screen), "the words never reached the screen"
        assert not OBEYED.search(screen) and not re.search(r"(?m)^(error|hint):", screen)


def test_a_log_keeps_its_lines_and_progress_bars_and_no_more(cli, root):
    plant_job(root, log=f"{NASTY}\n\t1%\r2%\n")
    assert cli("logs").stdout == "Ac1A[bold]Z\n\t1%\r2%\n"


def test_run_gives_a_terminal_only_text(tmp_path):
    laptop = Laptop(tmp_path / "laptop")
    laptop.work_in("lab")
    laptop.write("said", NASTY)
    words = [
        "run",
        "--cluster",
        "local",
        "--no-env",
        "--no-daemon",
        "--",
        "sh",
        "-c",
        "cat said; cat said >&2",
    ]
    assert laptop.answering(words).count("Ac1A[bold]Z") == 2


def test_errors_notes_and_rows_cannot_be_forged(capsys):
    padded = f"{FORGED}{' ' * 80}error: wrapped"
    terminal.TerminalUI(yes=False).tell("note", f"hint: {padded}")
    show(table([["error: forged", padded]]), to_stderr=True)
    report_error(ProvisionError(padded + "x" * 100_000, padded))
    screen = capsys.readouterr().err
    assert [line.split()[0] for line in screen.splitlines()] == [">", ">", "error:", "hint:"]
    assert screen.count("[bold]") == 4 and len(screen) < 20_000
    assert " " * 10 not in screen and not OBEYED.search(screen)


def test_a_crash_leaves_a_log_that_is_safe_to_print():
    report_crash(ValueError(NASTY))
    log = (state_folder() / "provision.log").read_text()
    assert "[bold]Z" in log and not OBEYED.search(log)


def test_every_line_of_a_servers_prompt_names_the_server(capsys, monkeypatch):
    prompts = []
    monkeypatch.setattr(terminal.getpass, "getpass", lambda prompt: prompts.append(prompt) or "1")
    monkeypatch.setattr(terminal.TerminalUI, "can_ask", lambda _: True)
    login = Authentication(Hop("site", {"user": ["me"]}), {}, terminal.TerminalUI(yes=False), {})
    login._answer("Logged in.", FORGED, [(f"{NASTY}\nEnter passphrase for your key: ", False)])
    lines = [*capsys.readouterr().err.splitlines(), *prompts]
    assert len(lines) > 3 and all(line.startswith("(me@site) ") and not OBEYED.search(line) for line in lines)
