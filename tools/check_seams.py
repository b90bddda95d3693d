"""What import-linter cannot see: a scheduler's name or variables outside schedulers/, and class names used twice."""

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

TOP = Path(__file__).parents[1]
_VARIABLES = r"\b(SLURMD?|SBATCH|PBS|SGE)_\w*"
_IN_SHELL = re.compile(
    rf"{_VARIABLES}|\b(sbatch|srun|squeue|sinfo|scancel|scontrol|sacct(mgr)?|qsub|qstat)\b"
)
_IN_PYTHON = re.compile(rf"{_VARIABLES}|\A(slurm|direct|pbs|gridengine)\Z")


def problems(top: Path) -> Iterator[str]:
    classes = defaultdict(list)
    for path in sorted(each for side in ("controller", "agent") for each in (top / side).rglob("*.[ps][yh]")):
        name, text = path.relative_to(top), path.read_text(encoding="utf-8")
        nodes = [*ast.walk(ast.parse(text))] if path.suffix == ".py" else []
        for node in nodes:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                classes[node.name].append(str(name))
        if "schedulers" not in name.parts:
            found = _in_python(nodes, is_config="config" in name.parts) if nodes else _in_shell(text)
            yield from (f"{name}:{line}: {word} belongs in schedulers/" for line, word in found)
    yield from (
        f"{name} names a class in {' and '.join(paths)}" for name, paths in classes.items() if paths[1:]
    )


def _in_python(nodes: list[ast.AST], is_config: bool) -> Iterator[tuple[int, str]]:
    """A playbook's keys name schedulers, so config/ may."""
    for node in nodes if not is_config else ():
        if (
            isinstance(node, ast.Constant)
            and isinstance(node.value, str)
            and (found := _IN_PYTHON.search(node.value))
        ):
            yield node.lineno, found[0]
        elif isinstance(node, ast.Attribute) and node.attr == "slurm":
            yield node.lineno, ".slurm"


def _in_shell(text: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(text.splitlines(), start=1):
        if not line.lstrip().startswith("#") and (found := _IN_SHELL.search(line)):
            yield number, found[0]


if __name__ == "__main__":
    sys.exit("\n".join(problems(TOP)) or None)
