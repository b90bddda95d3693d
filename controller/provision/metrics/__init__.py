"""Metrics: from spool files on the cluster, through a cache on the laptop, into Prometheus."""
