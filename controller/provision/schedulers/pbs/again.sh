# shellcheck shell=sh disable=SC2034,SC2154
# again.sh ATTEMPT [INDEX]: only an operator may requeue a job, so it is submitted anew, from its node.
use_qsub
unset PROVISION_SECRETS CUDA_VISIBLE_DEVICES
OPTIONS="$OPTIONS -v PROVISION_ATTEMPT=$1${2:+,PROVISION_INDEX=$2}\${OWN_VARIABLES:+,\$OWN_VARIABLES}"
cd "$START_IN" && new=$(submit_job) || exit
# An array's tasks do this together, and each qalter replaces the list. So each names all the copies, and looks
# again afterwards: then whichever writes last has left none out.
told=
for _ in 1 2 3 4 5; do
    copies=$(copies_of "${queued%/*}" | paste -s -d : -)
    copies=${copies:-$(printf '%s\n' "$new" | tail -n 1)}
    [ "$copies" != "$told" ] || break
    revise_dependents "${PBS_ARRAY_ID:-$PBS_JOBID}" "$copies"
    told=$copies
done
exit 0
