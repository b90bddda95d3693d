# shellcheck shell=sh
# Keeps the scheduler's word on jobs that could not record their own end. VERDICTS holds pairs of a file and its new lines.
eval "set -- $VERDICTS"
while [ $# -gt 0 ]; do
    printf '%s' "$2" >>"$1"
    shift 2
done
