# shellcheck shell=sh
# What is idle on each node, and when it is next wanted.
use_slurm
section idle
limited 30 sinfo -h -N -O NodeList:200,CPUsState:60,AllocMem:20,GresUsed:400 2>/dev/null
section planned
limited 30 squeue -h -a -t PENDING -o '%F|%S|%Y' 2>/dev/null && echo answered
section reservations
limited 30 scontrol -o show reservation 2>/dev/null
section now
date +%s
