# shellcheck shell=sh disable=SC2016
# Prints the running jobs that link to data, and keeps that read-only. Once none runs, it is writable again.
for lock in "$LOCKS"/*; do
    [ ! -e "$lock" ] || ! is_running "$(latest_attempt "$ROOT/jobs/${lock##*/}")" || running="${running-} ${lock##*/}"
done
linked() { cat "$LOCKS"/* | sort -zu | xargs -0 "$@" 2>/dev/null; }
if [ -n "${running-}" ]; then
    echo "$running"
    linked sh -c 'find "$@" -prune ! -type l -perm -u+w -exec chmod -R u-w {} +' -
else
    linked chmod -R u+w
    rm -rf "$LOCKS"
fi
exit 0
