"""Prometheus and Grafana on this machine."""
