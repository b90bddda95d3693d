"""Read-only probes, and pure parsers of their output."""
