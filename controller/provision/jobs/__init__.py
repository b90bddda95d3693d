"""Probes, installs and proofs are all jobs: one folder layout, one wrapper, one way to follow them."""
