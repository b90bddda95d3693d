"""A real cluster in network namespaces. docs/testing.md draws it."""
