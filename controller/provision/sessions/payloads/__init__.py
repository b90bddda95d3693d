"""The programs that start Jupyter, TensorBoard, Visdom and code-server on a cluster, each under its own interpreter."""

from pathlib import Path


def launcher_files(name: str) -> dict[str, str]:
    return {
        file: Path(__file__).with_name(file).read_text(encoding="utf-8")
        for file in (f"start_{name}.py", "announcing.py")
    }


def code_server_launcher() -> str:
    """For code-server's own Node.js."""
    return Path(__file__).with_name("start_code_server.cjs").read_text(encoding="utf-8")
