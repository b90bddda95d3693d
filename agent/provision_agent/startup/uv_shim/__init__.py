"""What bin/uv does in place of `uv run` and `uv sync`, so that nothing builds a second environment."""
