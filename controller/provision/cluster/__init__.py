"""An open cluster: its facts, its GPUs, and the folders under its root."""
