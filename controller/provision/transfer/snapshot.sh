# shellcheck shell=sh
# Makes the snapshot NEW from links to BASE's files, less STALE, and an archive of the rest.
staging=$STORE/.part-$MARKER
trap 'cd / && rm -rf "$staging"' EXIT
make_private "$staging" && cd "$staging" || exit
if [ -n "$BASE" ] && [ -d "../$BASE/files" ]; then
    is_unedited "../$BASE" </dev/null &
    cp -al "../$BASE/files" files 2>/dev/null || { rm -rf files && cp -RPp "../$BASE/files" files; } || exit
    wait $! || { rm -rf files && mkdir files; } || exit
    eval "set -- $STALE"
    [ $# = 0 ] || (cd files && printf './%s\0' "$@" | xargs -0 rm -f) || exit
    [ -z "$HAS_DELETIONS" ] || find files -mindepth 1 -type d -empty -delete || exit
fi
mkdir -p files && tar -xzmf "${ARCHIVE:--}" && touch manifest.json || exit
[ -z "$ARCHIVE" ] || rm -rf "${ARCHIVE%/*}"
if [ "$(count_files files)" != "$COUNT" ]; then
    section damaged
    echo yes
    exit 0
fi
# Queued jobs may be waiting on a snapshot of this name, so a whole one is never replaced.
if [ "$(count_snapshot "../$NEW")" != "$COUNT" ] || [ ! -e "../$NEW/manifest.json" ]; then
    if [ -d "../$NEW/files" ] && { ! is_unedited "../$NEW" || [ "$(count_files "../$NEW/files")" -gt "$COUNT" ]; }; then
        aside=$(mktemp -d "$STORE/edited-$(date +%y%m%d)-XXXXXX") && mv "../$NEW/files" "$aside" || exit
        section set_aside
        printf '%s\n' "$aside/files"
    fi
    rm -rf "../${NEW:?}"
    mv "$staging" "$STORE/$NEW" || exit
    rm -rf "${STORE:?}/$NEW/${staging##*/}" # where it lands if another submit got there first
fi
write_file "$STORE/latest" "$NEW"
