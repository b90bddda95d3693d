# shellcheck shell=sh
if have sbatch && have sinfo; then
    use_slurm
    section sinfo
    limited 40 sinfo -h -N ${HIDDEN:+"--partition=$HIDDEN"} -o '%N|%P|%T|%G|%a|%l|%c|%m|%f' 2>&1 || echo "sinfo failed"
fi

# A driver cannot change without slurmd starting again, so that time tells when to look afresh.
slurmd_start_time() {
    limited 20 scontrol -o show node "$1" 2>/dev/null | sed -n 's/.*SlurmdStartTime=\([0-9]*\) .*/\1/p'
}
