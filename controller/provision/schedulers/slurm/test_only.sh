# shellcheck shell=sh disable=SC2154
# Asks whether Slurm would take a job with OPTIONS, and submits nothing.
provision_environment="$provision_environment; export SLURM_TIME_FORMAT=%s"
login_sbatch "--test-only $OPTIONS --wrap=true"
printf '%s\n' "$said"
exit "$status"
