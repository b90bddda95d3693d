"""A laptop that submits jobs. They need no environment unless a test says so, which keeps them quick."""

from tests.lab.machines import wait_until

ODD_ARGUMENTS = [
    "a b",
    "",
    "it's",
    '"q"',
    "$HOME $$ ${local_rank}",
    "`id`;*",
    "two\nlines",
    "--json",
    "\\",
    "é",
]
PRINT_ARGUMENTS = "import json, sys; print(json.dumps(sys.argv[1:]))"


class Submitter:
    def __init__(self, laptop, cluster):
        self.laptop, self.cluster, self.user = laptop, cluster, laptop.user
        self.flags = ["--no-env", "--no-monitor"]

    def arguments(self, *words):
        return ["submit", "--cluster", self.cluster, *self.flags, *words]

    def monitor(self):
        self.flags.remove("--no-monitor")
        return self

    def submit(self, *words):
        return self.laptop.json(*self.arguments(*words))["job"]

    def shell(self, script, *flags):
        return self.submit(*flags, "--", "bash", "-c", script)

    def finish(self, job, expect=0):
        return self.laptop.json("wait", job, "--timeout", "150s", expect=expect)

    def log(self, job):
        return self.laptop.run("logs", job).stdout

    def output(self, job):
        self.finish(job)
        return self.log(job)

    def show(self, job):
        return self.laptop.json("jobs", job)["jobs"][0]

    def until_printed(self, job, text):
        wait_until(lambda: text in self.log(job), f"{job} to print {text}")

    def held_until(self, name):
        """A command that ends once `release` is called."""
        return f"echo holding; until [ -e ~/{name} ]; do sleep 0.2; done"

    def release(self, name):
        (self.user.home / name).touch()

    def wrap(self, command, script):
        """Puts a script in front of one of the site's commands, which it can call as $real."""
        text = f"#!/bin/bash\nreal=/usr/bin/{command}\n{script}\n"
        self.user.run(f"mkdir -p bin; cat >bin/{command} <<'END'\n{text}END\nchmod +x bin/*")
        self.user.run("grep -q ^PATH= .bashrc || echo 'PATH=$HOME/bin:$PATH' >>.bashrc")
