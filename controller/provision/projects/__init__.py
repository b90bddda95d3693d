"""Which project a folder is, on this machine and on a cluster."""
