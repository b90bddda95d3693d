# Follows a published guide, the "Slurm Quickstart" for the gorina servers. It was not tried on the live site.
description: University of Stavanger, gorina
scheduler: slurm
root: /bhome/{user}/provision  # jobs see only /bhome
ask:
  host: the full address of gorina11, which jobs are launched from
  user: your user name there
slurm:
  partition: gpuA100
  cpu_partition: gpuA100
env:
  install_on: job  # the site wants environments made in a job that holds no GPU
hints:
  disk: if you have no /bhome folder, the guide says to email Theo and ask for one
  shell: if `uenv` is missing, the guide says to ask Theo to restore your .bashrc, .profile and .login
