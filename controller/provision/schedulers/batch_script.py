"""A user's batch script, once its directives have been read, and what its commands show. Pure."""

import re
from dataclasses import dataclass, field

from provision.core.jobs import NativeOptions

SIGNAL_NAMES = {"1": "HUP", "2": "INT", "10": "USR1", "12": "USR2", "15": "TERM", "23": "URG"}  # on Linux
_TRAP = re.compile(r"""\btrap +(?:-- +)?(?:'[^']*'|"(?:\\.|[^"\\])*"|[^\s'"]+)((?:[ \t]+\w+)+)""")
_ACTIVATES = re.compile(
    r"\b(conda|mamba|micromamba|source) +activate\b|/activate\b|\bworkon |\b(conda|uv|pixi|poetry) run\b"
)
STARTS_CONTAINER = re.compile(
    r"\b(apptainer|singularity|podman|podman-hpc|docker|sarus|enroot)( +-\S+)* +(exec|run|start)\b"
    r"|(?<![\w/.-])(shifter|ch-run) |(?<!\S)--container-(image|name)\b|\bsrun\b.* --(container|environment)[= ]"
)


@dataclass
class BatchScript:
    name: str
    shebang: str = "#!/bin/bash"
    comments: list[str] = field(default_factory=list)  # the header's lines that are no directive
    options: NativeOptions = field(default_factory=dict)
    job_name: str | None = None
    body: str = ""
    warnings: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)  # that hold only if it is sent from this machine
    prefix: str = "#SBATCH"  # of the directives that `options` were read from

    @property
    def is_shell(self) -> bool:
        """Whether lines of sh can be put in front of its body."""
        return bool(re.search(r"\b(ba|da|z|k)?sh\b", self.shebang))

    @property
    def commands(self) -> str:
        return re.sub(r"(?m)^[ \t]*#.*$", "", self.body)

    @property
    def activates_environment(self) -> bool:
        return bool(_ACTIVATES.search(self.commands) or STARTS_CONTAINER.search(self.commands))

    @property
    def expects_conda(self) -> bool:
        """It counts on the conda of the interactive shell that it used to be submitted from."""
        uses = re.search(r"\b(conda|source) +activate\b", self.commands)
        loads = r"(?m)conda\.sh|shell\.\w+ hook|^(?=.*\b(module|ml|uenv)\b).*conda"
        return bool(uses) and not re.search(loads, self.commands)

    def traps(self, signal: str) -> bool:
        words = " ".join(_TRAP.findall(self.commands)).upper().split()
        names = (word.removeprefix("SIG") for word in words)
        return signal in (SIGNAL_NAMES.get(name, name) for name in names)

    def counts_on(self, variable: str) -> bool:
        """It reads that variable, and has no default for it."""
        reads = rf"\${variable}\b|\$\{{{variable}\}}" if self.is_shell else rf"""\[["']{variable}["']\]"""
        has_default = re.search(rf"\$\{{{variable}:?[-=]", self.commands)
        return bool(re.search(reads, self.commands)) and not has_default
