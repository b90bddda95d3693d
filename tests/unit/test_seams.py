import ast

import pytest

from tools.check_seams import TOP, problems


def test_the_source_keeps_its_seams():
    assert not [*problems(TOP)]


@pytest.mark.parametrize(
    ("name", "text", "word"),
    [
        ("controller/jobs/a.py", 'os.environ["SLURM_JOB_ID"]', "SLURM_JOB_ID"),
        ("controller/jobs/a.py", 'scheduler.name == "slurm"', "slurm"),
        ("controller/jobs/a.py", "playbook.slurm.partition", ".slurm"),
        ("agent/a.sh", "squeue -h", "squeue"),
    ],
)
def test_a_scheduler_may_be_known_only_in_its_folder(write, tmp_path, name, text, word):
    path = write(name, text)
    assert [*problems(tmp_path)] == [f"{name}:1: {word} belongs in schedulers/"]
    path.unlink()
    write("controller/schedulers/" + path.name, text)
    assert not [*problems(tmp_path)]


def test_a_class_name_has_one_meaning(write, tmp_path):
    for name in ("controller/a.py", "agent/b.py"):
        write(name, "class Plan: ...")
    assert [*problems(tmp_path)] == ["Plan names a class in agent/b.py and controller/a.py"]


def test_the_agent_has_no_bare_tuple_after_an_annotation():
    """Python 3.7 cannot parse one, and ruff does not know that."""
    for path in (TOP / "agent").rglob("*.py"):
        text = path.read_text(encoding="utf-8")
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.AnnAssign) and isinstance(node.value, ast.Tuple):
                assert ast.get_source_segment(text, node.value).startswith("("), f"{path}:{node.lineno}"
