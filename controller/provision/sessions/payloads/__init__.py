"""The programs that start Jupyter, TensorBoard and Visdom on a cluster, each under its tool's own Python."""

from pathlib import Path


def launcher_files(name: str) -> dict[str, str]:
    return {
        file: Path(__file__).with_name(file).read_text(encoding="utf-8")
        for file in (f"start_{name}.py", "announcing.py")
    }
