"""The product as a user meets it: a command, its output and its exit status."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pexpect
import requests

COMMAND = str(Path(sys.executable).with_name("provision"))


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    def error(self):
        """The cause, having checked that it is one line, followed by one line of hint and nothing else."""
        *before, cause, hint = self.stderr.splitlines()
        assert cause.startswith("error: ") and hint.startswith("hint: ") and len(hint) > 12, self.stderr
        assert not any(line.startswith(("error:", "Traceback")) for line in before), self.stderr
        return f"{cause}\n{hint}"


def _with_flags(arguments, *flags):
    end = arguments.index("--") if "--" in arguments else len(arguments)
    end = 1 if arguments[0] in ("run", "shell") else end  # their flags end at the command's first word
    return [*arguments[:end], *flags, *arguments[end:]]


class Laptop:
    def __init__(self, folder, user=None, command=COMMAND):
        self.folder, self.user, self.command = folder, user, str(command)
        self.home, self.cwd = folder / "provision", folder
        (folder / "home").mkdir(parents=True)
        inherited = {
            k: v for k, v in os.environ.items() if not k.startswith(("SSH_", "PROVISION_", "XDG_", "PYTHON"))
        }
        self.environment = inherited | {"PROVISION_HOME": str(self.home), "HOME": str(folder / "home")}

    def _command(self, arguments):
        connects = self.user and arguments[0] not in ("daemon", "resolve")
        config = ["--ssh-config", self.user.ssh_config] if connects else []
        return [self.command, *map(str, _with_flags(arguments, *config))]

    def start(self, *arguments):
        pipe, nothing = subprocess.PIPE, subprocess.DEVNULL
        options = {"env": self.environment, "cwd": self.cwd, "text": True}
        return subprocess.Popen(self._command(arguments), stdin=nothing, stdout=pipe, stderr=pipe, **options)

    def start_json(self, *arguments):
        return self.start(*_with_flags(arguments, "--json"))

    def run(self, *arguments, expect=0):
        process = self.start(*arguments)
        stdout, stderr = process.communicate(timeout=900)
        assert process.returncode == expect, f"exit status {process.returncode}\n{stdout}\n{stderr}"
        return Result(process.returncode, stdout, stderr)

    def json(self, *arguments, expect=0):
        return self.run(*_with_flags(arguments, "--json"), expect=expect).json

    def at_terminal(self, *arguments):
        command, *rest = self._command(arguments)
        terminal = pexpect.spawn(
            command, rest, env=self.environment, cwd=self.cwd, encoding="utf-8", timeout=120
        )
        terminal.setwinsize(50, 200)
        return terminal

    def answering(self, arguments, *exchanges, expect=0):
        """Run at a terminal, giving each answer at its prompt. Returns all that appeared on the screen."""
        terminal, screen = self.at_terminal(*arguments), ""
        for prompt, answer in exchanges:
            terminal.expect(prompt)
            screen += terminal.before + terminal.after
            terminal.sendline(answer)
        screen += terminal.read()
        assert terminal.wait() == expect, screen
        return screen

    def playbook(self, name, **keys):
        """JSON is YAML."""
        path = self.home / "playbooks" / f"{name}.yaml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(keys, indent=2))
        return name

    def write(self, name, text):
        (self.cwd / name).parent.mkdir(parents=True, exist_ok=True)
        (self.cwd / name).write_text(text)
        return self.cwd / name

    def work_in(self, name):
        self.cwd = self.folder / name
        self.cwd.mkdir(parents=True, exist_ok=True)

    def state(self, cluster):
        return next(each for each in self.json("status")["clusters"] if each["name"] == cluster)

    def query(self, expression):
        url = self.json("status")["prometheus_url"]
        with requests.Session() as session:
            session.trust_env = False
            return session.get(f"{url}/api/v1/query", params={"query": expression}, timeout=30).json()[
                "data"
            ]["result"]

    def close(self):
        self.run("daemon", "stop")


def snapshot(folder):
    """Every file's size and time of change, Python's bytecode aside."""
    files = (
        Path(parent, name)
        for parent, _, names in os.walk(folder)
        for name in names
        if "__pycache__" not in parent
    )
    return {path: (path.lstat().st_size, path.lstat().st_mtime_ns) for path in files}
