# shellcheck shell=sh
# Writes JOB's folder and claims TICKET for it. A scheduler's launch script follows this one.
trap '' HUP PIPE # once begun, this finishes even if the link is cut
folder=$ROOT/jobs/$JOB
ticket=$ROOT/tickets/$TICKET

withdraw() {
    [ "$(readlink "$ticket")" != "$JOB" ] || rm -f "$ticket"
    cd / && rm -rf "$folder"
    rmdir "$ROOT/jobs" "$ROOT/tickets" "$ROOT" 2>/dev/null
    return 0
}

mkdir -p "$folder" "$ROOT/tickets" || exit
eval "set -- $FILES"
while [ $# -gt 0 ]; do
    # Through cat, because a shell's own printf does not say why a write failed.
    printf '%s' "$2" | cat >"$folder/$1" || { withdraw && exit 1; }
    shift 2
done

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
