"""Slurm, from 17.02 on."""
