# shellcheck shell=sh disable=SC2086
# What the spools of STREAMS hold beyond their CURSORS, up to BUDGET bytes, and which other streams there are.
section clock
date +%s
cd "$ROOT" 2>/dev/null || exit 0

folder_of() { case $1 in @*) folder=standing/${1#@} ;; *) folder=jobs/${1%@*}/attempt-${1#*@} ;; esac }
spools_of() { for spool in "jobs/$1"/attempt-*/spool; do [ ! -d "$spool" ] || printf '%s\n' "$spool"; done; }
as_streams() { sed -E 's|jobs/([^/]+)/attempt-([0-9]+)/spool|\1@\2|; s|standing/([^/]+)/spool|@\1|'; }

section found
{
    [ -z "$STANDING" ] || ls -d standing/*/spool
    for job in $JOBS; do spools_of "$job"; done
    [ "$CHANGED_MINUTES" = 0 ] || find jobs/ -mindepth 1 -maxdepth 1 ${CHANGED_MINUTES:+-mmin -$CHANGED_MINUTES} |
        while IFS= read -r job; do spools_of "${job##*/}"; done
} 2>/dev/null | as_streams
[ -z "$PRUNE" ] || printf '%s\0' jobs/*/attempt-*/spool | xargs -0 sh -c 'find "$@" -name "system-*" -mtime +30 -delete' sh 2>/dev/null

section unread
for stream in $STREAMS; do
    folder_of "$stream"
    read_rest "$folder" || echo "$stream"
done
section unreadable
for stream in $STREAMS; do
    folder_of "$stream"
    [ ! -e "$folder/unreadable" ] || echo "$stream"
done

# Before the files are measured: by then an attempt that has ended has written all that it will.
section ended
set --
for stream in $STREAMS; do
    folder_of "$stream"
    set -- "$@" "$folder/spool"
    case $stream in @*) continue ;; esac
    is_running "$folder" || [ -e "$folder/unread" ] || echo "$stream $(modified_at "$folder/exit" || modified_at "$folder/lease" || date +%s)"
done
[ $# != 0 ] || exit 0
section settled
find "$@" -name '*.jsonl' -mmin +2 2>/dev/null | as_streams

{
    printf '%s\n' "$CURSORS"
    find "$@" -type f -name '*.jsonl' -exec wc -c {} + 2>/dev/null | as_streams | sort -n
} | awk -v budget="$BUDGET" '
    NF == 0 { sizes = 1; next }
    !sizes { cursor[$2] = $1; next }
    NF == 2 && $2 != "total" && $1 > cursor[$2] + 0 {
        take = $1 - cursor[$2]
        if (take > budget) { take = budget; more = 1 }
        budget -= take
        if (take) printf "%.0f %.0f %s\n", cursor[$2] + 1, take, $2
    }
    END { if (more) print "more" }' | while read -r start length path; do
    [ "$start" != more ] || { section more && echo yes && break; }
    section "spool $path"
    folder_of "${path%/*}"
    tail -c "+$start" "$folder/spool/${path##*/}" | head -c "$length" | gzip -1 | base64
done
