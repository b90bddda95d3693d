"""Scripts that call Slurm's commands."""

from provision.ssh.remote import Remote
from provision.ssh.script import Output, Value, script

FUNCTIONS = script(__file__, "library.sh")


def slurm_script(*names: str, **values: Value) -> str:
    return script(__file__, "library.sh", *names, **values)


def ask_queue(remote: Remote, command: str) -> Output:
    return remote.run(f"{FUNCTIONS}\nuse_slurm\n{command}")
