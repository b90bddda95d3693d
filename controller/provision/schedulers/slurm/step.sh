# shellcheck shell=sh
# Becomes a shell inside the running job NUMBER, beside whatever that is doing.
eval "set -- --jobid=\"\$NUMBER\" $OPTIONS"
have srun || use_slurm
! srun --help | grep -q -e --overlap || set -- "$@" --overlap
provision_ready=$READY
[ -n "${login_output-}" ] || restore_environment
# shellcheck disable=SC2016
exec srun "$@" --nodes=1 --ntasks=1 --cpu-bind=none --mpi=none --export=ALL --chdir=/ \
    --unbuffered --quiet --job-name=provision sh -c 'printf %s "$0"; exec sh -s' "$provision_ready"
