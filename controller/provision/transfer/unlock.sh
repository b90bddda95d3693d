# shellcheck shell=sh
# Makes writable again the data that jobs have linked to, once none of them runs. Prints those that do.
for lock in "$LOCKS"/*; do
    [ ! -e "$lock" ] || ! is_running "$(latest_attempt "$ROOT/jobs/${lock##*/}")" || running="${running-} ${lock##*/}"
done
[ -z "${running-}" ] || { echo "$running" && exit 0; }
cat "$LOCKS"/* | sort -zu | xargs -0 chmod -R u+w 2>/dev/null
rm -rf "$LOCKS"
