# shellcheck shell=sh
use_slurm
section squeue
limited 30 squeue -h -a -t all -u "$(id -u)" -o '%i|%T|%r|%j' 2>/dev/null && echo answered
