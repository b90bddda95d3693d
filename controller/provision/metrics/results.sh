# shellcheck shell=sh
# TASKS holds each task's folder and log: what it last recorded, and what it last printed.

# The last line with each set of names, so that a rare value is not lost, and the last lines of all.
last_values() {
    awk -v recent=40 '
        { names = $0; gsub(/":[^,{}]*/, "", names); ring[NR % recent] = $0 }
        (names in at) || kinds++ < 300 { at[names] = NR; line[names] = $0 }
        END {
            for (names in at) if (at[names] <= NR - recent) print line[names]
            for (n = NR - recent + 1; n <= NR; n++) if (n > 0) print ring[n % recent]
        }'
}

# Without the word that the cut falls in, whose rest would pass for a name.
end_of_log() {
    if [ "$(tail -c 1001 "$1" | wc -c)" -le 1000 ]; then
        tail -c 1000 "$1"
    else
        tail -c 1001 "$1" | LC_ALL=C sed '1s|^[[:alnum:]_/@.-]*||'
    fi
}

eval "set -- $TASKS"
while [ $# -gt 0 ]; do
    latest=$(latest_attempt "$1")
    section "state ${1##*/}"
    read_rest "$latest" || echo unread
    [ ! -e "$latest/unreadable" ] || echo unreadable
    section "recorded ${1##*/}"
    for file in "$latest"/spool/training-*.jsonl; do
        [ ! -f "$file" ] || last_values <"$file"
    done
    section "printed ${1##*/}"
    end_of_log "$2" 2>/dev/null
    shift 2
done
exit 0
