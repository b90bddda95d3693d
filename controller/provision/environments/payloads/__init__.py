"""Programs that run inside an environment on the cluster, on Python 3.7 and torch 1.0 onwards."""

from pathlib import Path

EXAMINE = Path(__file__).with_name("examine.py").read_text(encoding="utf-8")
PROOF = Path(__file__).with_name("proof.py").read_text(encoding="utf-8")
CARRY_OVER = Path(__file__).with_name("carry_over.py").read_text(encoding="utf-8")
BUILD_PACKAGE = Path(__file__).with_name("build_package.py").read_text(encoding="utf-8")
IMAGE_REGISTRY = Path(__file__).with_name("image_registry.py").read_text(encoding="utf-8")
REUSE_BYTECODE = Path(__file__).with_name("reuse_bytecode.py").read_text(encoding="utf-8")
RELOCATE = Path(__file__).with_name("relocate.py").read_text(encoding="utf-8")
NEWEST_UV = Path(__file__).with_name("newest_uv.py").read_text(encoding="utf-8")
