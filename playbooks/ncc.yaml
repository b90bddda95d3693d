# Follows a published guide, the NCC example of PyTorch with Visdom. It was not tried on the live site.
description: Durham University, NCC
host: ncc1.clients.dur.ac.uk  # the head node that the guide names
try_direct: true
scheduler: slurm
ask:
  user: your NCC user name
  via: a bastion, if you need one from off campus (else press Enter)
