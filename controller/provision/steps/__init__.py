"""The steps of provisioning. Each one checks, then acts."""
