# shellcheck shell=sh disable=SC2016
# Prints the running jobs that link to data, and keeps that read-only. Once none runs, it is writable again.
for lock in "$LOCKS"/*; do
    [ ! -e "$lock" ] || ! is_running "$(latest_attempt "$ROOT/jobs/${lock##*/}")" || running="${running-} ${lock##*/}"
done
linked() { cat "$LOCKS"/* | sort -zu | xargs -0 "$@" 2>/dev/null; }
if [ -n "${running-}" ]; then
    echo "$running"
    # A full disk can leave a list empty, or cut short within a path.
    linked sh -c 'for top; do
        case $top in "$0"/?*) [ ! -w "$top" ] || find "$top" -prune ! -type l -perm -u+w -exec chmod -R u-w {} + ;; esac
    done' "$PROJECT"
else
    linked chmod -R u+w
    rm -rf "$LOCKS"
fi
exit 0
