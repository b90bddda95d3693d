"""Programs that travel to the cluster with each use. They need only Python 3.6, which older sites still run."""
