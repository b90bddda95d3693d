description: Any Slurm cluster. `provision init HOST` writes a fuller playbook by looking.
scheduler: slurm
ask:
  host: the login node
  user: your user name there
  via: the bastion, if there is one (else press Enter)
