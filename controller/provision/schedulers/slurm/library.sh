# shellcheck shell=sh
# Output formats must be Slurm's defaults, whatever the user prefers.
use_slurm() {
    have sbatch || load_login_environment "${SITE_SETUP-}" 2>/dev/null || load_login_environment 2>/dev/null
    for name in $(env | sed -n -E 's/^((SQUEUE|SINFO|SBATCH_(WAIT|ARRAY|GPUS|GRES|EXPORT))[A-Z_]*)=.*/\1/p'); do
        unset "$name"
    done
    export SLURM_TIME_FORMAT=%s SLURM_BITSTR_LEN=0
}

# read_queue [--all]: this user's jobs, or everyone's. The fields that can hold anything come last.
read_queue() {
    use_slurm
    section squeue
    limited 30 squeue -h -a -t all "${1:---user=$(id -u)}" \
        -o '%i|%u|%P|%T|%M|%l|%b|%N|%S|%r|%o|%j' 2>/dev/null && echo answered
}
