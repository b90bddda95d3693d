# shellcheck shell=sh
# shellcheck disable=SC2154  # $folder is set by the script before this one
if ! have bash; then
    section refused
    echo "bash was not found"
    withdraw
    exit 0
fi
trap - PIPE
(
    set -- "$folder/run.sh"
    restore_environment
    export PROVISION_INHERITED_PATH="$PATH"
    # The job gets a process group of its own; macOS has no setsid, but job control does the same.
    ! have setsid || exec setsid bash -l "$1"
    exec bash -c 'set -m; bash -l "$0" &' "$1"
) </dev/null >>"$folder/output.log" 2>&1 &
section accepted
uname -n

# Waits until the job has taken its place, so that the next submit sees it there.
waited=0
until grep -qsE '^(waiting|began)=' "$folder/attempt-0/notes" || [ $((waited += 1)) -gt 100 ]; do sleep 0.1; done
