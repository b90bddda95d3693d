# shellcheck shell=sh
# shellcheck disable=SC2154  # write_folder.sh sets $folder
# Makes the job's folder, unless an earlier try did, and claims its KEY if it has one. The scheduler's command follows.
claim=$ROOT/tickets/$KEY

withdraw() {
    cd / && rm -rf "$folder"
    [ -n "$KEY" ] || return 0
    [ "$(readlink "$claim")" != "$JOB" ] || rm -f "$claim"
    rmdir "$ROOT/jobs" "$ROOT/tickets" "$ROOT" 2>/dev/null || :
}

if [ ! -e "$folder/job.json" ]; then
    eval "set -- $FOLDERS"
    { make_private "$folder" ${KEY:+"$ROOT/tickets"} && mkdir -p "$@" && write_job_files; } || { withdraw && exit 1; }
fi

if [ -n "$KEY" ]; then
    # Making a link either succeeds or finds another run's: there is no state in between, on NFS either.
    [ "$(readlink "$claim")" != "$REPLACES" ] || rm -f "$claim"
    if ! ln -s "$JOB" "$claim"; then
        withdraw
        section holder
        readlink "$claim"
        exit
    fi
fi
cd "$START_IN" || { withdraw && exit 1; }
