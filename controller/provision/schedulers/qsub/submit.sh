# shellcheck shell=sh
# shellcheck disable=SC2154,SC2034  # the scripts before this one set $folder, and submit_job reads $queued
# Prints the job's number as `accepted`, or the scheduler's words as `refused` or `unconfirmed`.
queued=$folder/queued.sh

accept() {
    write_file "$folder/scheduler-id" "$1"
    rm -f "$folder/submitting"
    section accepted
    echo "$1"
    exit 0
}

# Prints the number of the oldest job that runs this folder, and deletes any other that is waiting to.
sole_copy() {
    copies=$(copies_of "$folder") || return
    for spare in $(echo "$copies" | tail -n +2); do delete_waiting "$spare" >&2; done
    echo "$copies" | sed -n '1s/[^0-9].*//;1p'
}

awaited_jobs() {
    eval "set -- $AFTER"
    for job; do copies_of "${folder%/*}/$job" || return; done
}

# qstat shows a job's variables to every user, so secrets go in a file that only the job's owner can read.
if [ -n "${PROVISION_SECRETS-}" ] && [ ! -s "$folder/scheduler-id" ]; then
    (umask 077 && write_file "$folder/secrets" "$PROVISION_SECRETS") || { withdraw && exit 1; }
fi

# The qsub of a try whose link was cut may still be under way.
while [ $(($(date +%s) - $(modified_at "$folder/submitting" || echo 0))) -lt 130 ]; do sleep 1; done

# After a time-out the job may exist all the same, so it is looked for before each further try.
use_qsub
said="it does not answer"
for try in 1 2 3; do
    [ ! -s "$folder/scheduler-id" ] || accept "$(cat "$folder/scheduler-id")"
    touch "$folder/submitting"
    if [ -e "$folder/submitted" ]; then
        id=$(sole_copy) || continue
        [ -n "$id" ] || id=$(sed -n 's/^slurm_id=//p' "$folder"*/attempt-*/notes 2>/dev/null | head -n 1)
        [ -z "$id" ] || accept "$id"
    fi
    after=$(awaited_jobs) || continue
    echo "$SCHEDULER" >"$folder/submitted"
    touch "$folder/submitting"
    said=$(
        # What -V passes on is the user's login environment, and none of this script's.
        set -- "$OPTIONS" "$queued" "$after"
        restore_environment
        OPTIONS=$1 queued=$2
        case $OPTIONS in *' -V '* | '-V '*) load_login_environment 2>/dev/null ;; *) use_qsub ;; esac
        unset PROVISION_SECRETS CUDA_VISIBLE_DEVICES
        # shellcheck disable=SC2086  # ids are single words
        set -f && submit_job $3 </dev/null 2>&1
    )
    status=$?
    # Sites print banners with digits in them: the id is the last line that is nothing else.
    id=$(printf '%s\n' "$said" | sed -n -E 's/^([0-9]+)(\[\])?(\.[^ ]+)?$/\1/p' | tail -n 1)
    if [ "$status" = 0 ] && [ -n "$id" ]; then
        [ $try = 1 ] || ! first=$(sole_copy) || id=${first:-$id} # the try that timed out may have come through late
        accept "$id"
    fi
    case $status:$said in
    0:* | 124:* | *"timed out"* | *"failed receiving gdi"* | *"End of File"*) sleep $((try * 2)) ;;
    *)
        [ $try = 1 ] || break # the job may be there all the same, so its folder stays
        section refused
        echo "${said:-qsub failed}"
        withdraw
        exit 0
        ;;
    esac
done
rm -f "$folder/submitting"
section unconfirmed
echo "${said:-qsub gave no answer}"
