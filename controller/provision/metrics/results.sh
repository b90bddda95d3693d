# shellcheck shell=sh
# TASKS holds each task's folder and log: what it last recorded, and what it last printed.
eval "set -- $TASKS"
while [ $# -gt 0 ]; do
    section "recorded ${1##*/}"
    tail -qc 8000 "$(latest_attempt "$1")"/spool/training-*.jsonl 2>/dev/null | tail -c 24000
    section "printed ${1##*/}"
    tail -c 1000 "$2" 2>/dev/null
    shift 2
done
exit 0
