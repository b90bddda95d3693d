# Follows a published guide to the mlp1 and mlp2 GPU clusters. It was not tried on the live site.
description: University of Edinburgh, Machine Learning Practical
host: [mlp1, mlp2]  # either will do
try_direct: true
scheduler: slurm
ask:
  user: your student id, such as s1234567
  via: the DICE machine that you ssh to first (press Enter if you are on DICE)
env:
  tmpdir: /disk/scratch/{user}
  clean_cache: true
hints:
  lookup: the head nodes' names are known only inside DICE; name a DICE machine with `via`
  login: if `ssh mlp1` works only from a DICE shell, set `via_mode` to ssh; for more, ask on Piazza or the helpdesk
  disk: your home on the cluster is not your AFS home; for more, ask on Piazza or the helpdesk
