"""What a project needs besides torch, read from requirements.txt, environment.yml or pyproject.toml."""
