# shellcheck shell=sh disable=SC2086
# Reports on the jobs that PATTERNS match, after TENTHS of a second or as soon as one of them has ended.
# With RECENT, those that the file old-jobs lists are only counted.
set -- "$ROOT" # the profile may export a ROOT of its own
case $1 in '$'*) load_login_environment "$SITE_SETUP" 2>/dev/null ;; esac
root=$(expand_folder "$1") || exit
section root
printf '%s\n' "$root"
eval "$READ_PROJECTS"
section nodes
ls "$root/nodes" 2>/dev/null
cd "$root/jobs" 2>/dev/null || exit 0

if [ -n "$RECENT" ] && [ -s "$root/old-jobs" ]; then
    # shellcheck disable=SC2012,SC2046  # only plain names get through
    set -- $(ls | awk 'NR == FNR { old[$0]; next }
        /[^A-Za-z0-9_.-]/ { next }
        $0 in old { count++; next }
        { job = $0; sub(/_[0-9]+$/, "", job); if (!(job in old)) recent[++kept] = $0 }
        END { print count + 0; for (at = 1; at <= kept; at++) print recent[at] }' "$root/old-jobs" -)
    section old
    echo "$1"
    shift
    section old_list
    wc -c <"$root/old-jobs"
else
    set -- $PATTERNS
fi
attempts=$([ "$TENTHS" -le 0 ] || for job; do latest_attempt "$job"; done)
while [ $((TENTHS -= 1)) -ge 0 ]; do
    for attempt in $attempts; do [ ! -e "$attempt/exit" ] || break 2; done
    sleep 0.1
done
report_jobs "$@"
[ "$PATTERNS" = '*' ] || report_results "$@"
exit 0
