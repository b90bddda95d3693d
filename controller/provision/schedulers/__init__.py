"""The only code that knows Slurm, and the same interface for machines that have none."""
