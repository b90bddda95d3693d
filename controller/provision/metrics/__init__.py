"""Metrics: from spool files on the cluster, through a copy on the laptop, into Prometheus."""
