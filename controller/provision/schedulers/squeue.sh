# shellcheck shell=sh
# read_queue [--all]: this user's jobs, or everyone's. The fields that can hold anything come last.
read_queue() {
    use_slurm
    section squeue
    limited 30 squeue -h -a -t all "${1:---user=$(id -u)}" \
        -o '%i|%u|%P|%T|%M|%l|%b|%N|%S|%r|%o|%j' 2>/dev/null && echo answered
}
