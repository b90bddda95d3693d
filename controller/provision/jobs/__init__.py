"""Launching, tracking and explaining jobs: users' and set-up jobs alike."""
