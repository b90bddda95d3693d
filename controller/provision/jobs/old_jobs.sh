# shellcheck shell=sh disable=SC2086
# Adds JOBS to the list of old ones. A full disk, or a line that is torn, only has them read again.
printf '%s\n' '' $JOBS 2>/dev/null >>"$ROOT/old-jobs"
