# shellcheck shell=sh
use_slurm
eval "set -- $OPTIONS"
said=$(limited 90 sbatch --parsable "$@" run.sh 2>&1)
status=$?
# Sites print banners with digits in them: the id is the last line that is nothing else.
id=$(printf '%s\n' "$said" | sed -n -E 's/^(Submitted batch job )?([0-9]+)(;[^ ]+)?$/\2/p' | tail -n 1)
if [ $status = 0 ] && [ -n "$id" ]; then
    echo "$id" >scheduler-id
    exit 0
fi
# After a time-out the job may exist all the same. It is followed by its name, never submitted twice.
case $status:$said in 0:* | 124:* | *"timed out"*) exit 0 ;; esac
section refused
echo "${said:-sbatch failed}"
withdraw
