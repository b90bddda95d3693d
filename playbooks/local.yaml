description: This machine, with no SSH. On a login node it finds Slurm.
transport: local
