# shellcheck shell=sh disable=SC2154
# Asks whether Slurm would take each of REQUESTS, and when it would start. It submits nothing.
provision_environment="$provision_environment; export SLURM_TIME_FORMAT=%s"
eval "set -- $REQUESTS"
number=0
for request; do
    login_sbatch "--test-only $request --wrap=true"
    section "test $number"
    printf '%s\n%s\n' "$status" "$said"
    [ "$status" != 124 ] || break
    number=$((number + 1))
done
