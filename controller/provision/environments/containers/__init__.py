"""Apptainer, and getting an image to the cluster."""
