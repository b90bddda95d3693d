# shellcheck shell=sh
# LOGS holds pairs of a path and an offset. An offset of -N is the start of the last N lines.
eval "set -- $LOGS"
while [ $# -gt 0 ]; do
    size=$(wc -c 2>/dev/null <"$1") || size=0
    offset=$2
    if [ "$offset" -lt 0 ]; then
        offset=$((size - $(tail -n "${offset#-}" "$1" 2>/dev/null | wc -c)))
    elif [ "$offset" -gt "$size" ]; then
        offset=0 # it was written anew
    fi
    section "log $1"
    echo $((offset > 0 ? offset : 0))
    tail -c "+$((offset + 1))" "$1" 2>/dev/null | head -c "$BUDGET" | base64
    shift 2
done
