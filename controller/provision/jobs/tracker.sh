# shellcheck shell=sh disable=SC2086
# Reports on the jobs that PATTERNS match, after TENTHS of a second or as soon as one of them has ended.
# With RECENT, those that are marked `old` are only counted.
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
if [ -n "$RECENT" ]; then
    old=0 recent=
    for job; do
        case $job in *[!A-Za-z0-9_.-]*) continue ;; esac
        case ${job##*_} in
        *[!0-9]*) if [ -e "$job/old" ]; then old=$((old + 1)); else recent="$recent $job"; fi ;;
        *) [ -e "${job%_*}/old" ] || recent="$recent $job" ;;
        esac
    done
    section old
    echo $old
    [ $old = 0 ] || set -- $recent
fi
while [ $((TENTHS -= 1)) -ge 0 ]; do
    for job; do [ ! -e "$(latest_attempt "$job")/exit" ] || break 2; done
    sleep 0.1
done
report_jobs "$@"
[ "$PATTERNS" = '*' ] || report_results "$@"
exit 0
