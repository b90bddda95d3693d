# shellcheck shell=sh
# shellcheck disable=SC2154  # $folder is set by the script before this one
# Writes JOB's folder and claims TICKET for it. A scheduler's launch script follows this one.
ticket=$ROOT/tickets/$TICKET

withdraw() {
    [ "$(readlink "$ticket")" != "$JOB" ] || rm -f "$ticket"
    cd / && rm -rf "$folder"
    rmdir "$ROOT/jobs" "$ROOT/tickets" "$ROOT" 2>/dev/null
    return 0
}

make_private "$ROOT/tickets" || exit
write_job_files || { withdraw && exit 1; }

# Making a link either succeeds or finds another run's: there is no state in between, on NFS either.
[ "$(readlink "$ticket")" != "$REPLACES" ] || rm -f "$ticket"
if ! ln -s "$JOB" "$ticket"; then
    withdraw
    section holder
    readlink "$ticket"
    exit
fi
section holder
echo "$JOB"
cd "$folder" || exit
