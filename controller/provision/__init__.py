"""From an SSH login to a proven PyTorch environment on any GPU cluster."""

__version__ = "0.1.0"
