"""Local state, checked downloads, and all that differs by operating system."""
