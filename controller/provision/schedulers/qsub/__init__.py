"""What Grid Engine and PBS have in common, which both take jobs by a command named qsub."""
