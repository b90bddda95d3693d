"""Looking after what was installed: `provision env` and `provision clean`."""
