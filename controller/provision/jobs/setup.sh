# shellcheck shell=sh
# shellcheck disable=SC2154  # the site's script sets $root
# The set-up job that holds each idempotency key.
set --
for claim in "$root"/tickets/*; do
    holder=$(readlink "$claim") || continue
    section "key ${claim##*/}"
    printf '%s\n' "$holder"
    set -- "$@" "$holder"
done
cd "$root/jobs" 2>/dev/null || exit 0

# Nearly always they all succeeded long ago, and then the scheduler has nothing to add.
have_succeeded() {
    for job; do
        [ -e "$job/submitted" ] || continue
        for attempt in "$job"/attempt-*; do
            exit_code=
            read -r exit_code 2>/dev/null <"$attempt/exit" || : # it has no newline
            [ "$exit_code" = 0 ] || return
        done
    done
}
# shellcheck disable=SC2034  # report_jobs reads it
! have_succeeded "$@" || READ_QUEUE=
report_jobs "$@" && report_results "$@"
