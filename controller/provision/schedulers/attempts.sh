# shellcheck shell=sh
# Whether a job runs, by its folder. The supervisor's attempt.py has the same rule.

LEASE_S=90

# A launch that fails uses up a number, and leaves no folder.
latest_attempt() {
    attempt_number=0
    for attempt_folder in "$1"/attempt-*; do
        [ "${attempt_folder##*-}" -gt "$attempt_number" ] 2>/dev/null || continue
        attempt_number=${attempt_folder##*-}
    done
    printf '%s\n' "$1/attempt-$attempt_number"
}

age_of() { echo $(($(date +%s) - $(modified_at "$1" || echo 0))); }

# is_running ATTEMPT: from another node the lease is all there is to go by.
is_running() {
    [ -d "$1" ] && [ ! -e "$1/exit" ] || return 1
    [ "$(age_of "$1/lease")" -lt $LEASE_S ] || [ "$(age_of "$1")" -lt $LEASE_S ] || return 1
    read -r owner_node owner_pid 2>/dev/null <"$1/owner" || return 0
    [ "$owner_node" != "$(uname -n)" ] || kill -0 "$owner_pid" 2>/dev/null
}
