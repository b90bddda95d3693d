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
(cd "$root/jobs" 2>/dev/null && report_jobs "$@" && report_results "$@")
:
