# shellcheck shell=sh disable=SC2034
# again.sh ATTEMPT [INDEX]: only an operator may requeue a job, so it is submitted anew, from its node.
use_qsub
unset PROVISION_SECRETS CUDA_VISIBLE_DEVICES
OPTIONS="$OPTIONS -v PROVISION_ATTEMPT=$1${2:+,PROVISION_INDEX=$2}\${OWN_VARIABLES:+,\$OWN_VARIABLES}"
cd "$START_IN" && new=$(submit_job) || exit
revise_dependents "${PBS_ARRAY_ID:-$PBS_JOBID}" "$(printf '%s\n' "$new" | tail -n 1)"
exit 0
