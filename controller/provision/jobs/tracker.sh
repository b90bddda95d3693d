# shellcheck shell=sh disable=SC2086
# Reports on the jobs that PATTERNS match, after TENTHS of a second or as soon as one of them has ended.
set -- "$ROOT" # the profile may export a ROOT of its own
case $1 in '$'*) load_login_environment "$SITE_SETUP" 2>/dev/null ;; esac
root=$(expand_folder "$1") || exit
section root
printf '%s\n' "$root"
eval "$READ_PROJECTS"
section nodes
ls "$root/nodes" 2>/dev/null
cd "$root/jobs" 2>/dev/null || exit 0

set -- $PATTERNS
while [ $((TENTHS -= 1)) -ge 0 ]; do
    for job; do [ ! -e "$(latest_attempt "$job")/exit" ] || break 2; done
    sleep 0.1
done
report_jobs "$@"
[ "$PATTERNS" = '*' ] || report_results "$@"
exit 0
