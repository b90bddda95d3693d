# shellcheck shell=sh
if have sbatch && have sinfo; then
    use_slurm
    section sinfo
    limited 40 sinfo -h -N ${HIDDEN:+"--partition=$HIDDEN"} -o '%N|%P|%T|%G|%a|%l|%c|%m|%f' 2>&1 || echo "sinfo failed"
fi
