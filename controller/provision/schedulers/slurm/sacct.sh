# shellcheck shell=sh
# A site that keeps no accounts has answered too: there is no use in asking it again.
use_slurm
section sacct
have sacct || { echo answered && exit; }
said=$(limited 60 sacct -n -P -D -j "$IDS" -o JobID,State,ExitCode 2>&1)
case $?:$said in 0:* | *disabled*) printf '%s\nanswered\n' "$said" ;; esac
