# shellcheck shell=sh
# report_jobs JOB...: what they have written of themselves, in a few processes however many there are.
report_jobs() {
    # The queue is read first: a job that has left it has written all that it will.
    for job; do
        [ -n "$READ_QUEUE" ] || break
        [ ! -e "$job/submitted" ] || { (eval "$READ_QUEUE"); break; }
    done
    section files
    for job; do
        printf '%s\0' "$job/job.json" "$job/scheduler-id" "$job/cancelled" "$job/verdicts" \
            "$job"/attempt-*/notes "$job"/attempt-*/exit
        [ ! -e "$job/movable" ] || printf '%s\0' "$job/movable" "$job/claim" "$job/delivered" "$job/arriving" "$job/arrival"
    done | LC_ALL=C xargs -0 grep -asH '' -- /dev/null
    section new
    printf './%s/job.json\0' "$@" | xargs -0 sh -c 'find "$@" -mmin -2' sh 2>/dev/null
    section running
    for job; do
        # A scheduler knows which of its own jobs are alive.
        [ ! -e "$job/submitted" ] && [ ! -e "${job%_*}/submitted" ] || continue
        for attempt in "$job"/attempt-*; do
            # One that has ended counts too: it may have done so since its files were read.
            if [ -e "$attempt/exit" ] || is_running "$attempt" || [ -e "$attempt/exit" ]; then printf '%s\n' "$attempt"; fi
        done
    done
}

# may_ask_for FILE ATTEMPT: NFS remembers that a name was missing, and would then show the exit before that file.
# A pattern only reads the folder.
may_ask_for() {
    for listed in "$1"*; do [ "$listed" != "$1" ] || return 0; done
    [ -e "$2/exit" ]
}

# report_results JOB...: what those that are set-up jobs have found.
report_results() {
    for job; do
        [ -e "$job/command.sh" ] || continue
        attempt=$(latest_attempt "$job")
        for part in node result; do
            section "$part $job"
            ! may_ask_for "$attempt/$part" "$attempt" || [ ! -e "$attempt/$part" ] || cat "$attempt/$part" 2>/dev/null
        done
        section "log $job"
        may_ask_for "$job/output.log" "$attempt" || continue
        exit_code=
        read -r exit_code 2>/dev/null <"$attempt/exit" || : # it has no newline
        [ "$exit_code" = 0 ] || tail -c 6000 "$job/output.log" 2>/dev/null
    done
}
