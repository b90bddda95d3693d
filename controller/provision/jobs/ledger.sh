# shellcheck shell=sh disable=SC2086
# What the jobs that match PATTERN have written of themselves, in a few processes however many there are.
set -- "$ROOT" # the profile may export a ROOT of its own
case $1 in '$'*) load_login_environment "$SITE_SETUP" 2>/dev/null ;; esac
root=$(expand_folder "$1") || exit
section root
printf '%s\n' "$root"
eval "$READ_PROJECTS"
section nodes
ls "$root/nodes" 2>/dev/null
cd "$root/jobs" 2>/dev/null || exit 0

# The queue is read first: a job that has left it has written all that it will.
set -- $PATTERN/submitted
[ -z "$ASK_SLURM" ] || [ ! -e "$1" ] || read_queue

section files
printf '%s\0' $PATTERN/job.json $PATTERN/scheduler-id $PATTERN/cancelled $PATTERN/verdicts \
    $PATTERN/attempt-*/notes $PATTERN/attempt-*/exit | LC_ALL=C xargs -0 grep -asH ''
section new
find $PATTERN/job.json -mmin -2 2>/dev/null
section running
# shellcheck disable=SC2231  # it is a glob
for attempt in $PATTERN/attempt-*; do
    # Slurm knows which of its own jobs are alive.
    [ ! -e "${attempt%/*}/submitted" ] && [ ! -e "${attempt%_*}/submitted" ] || continue
    # One that has ended counts too: it may have done so since its files were read.
    if [ -e "$attempt/exit" ] || is_running "$attempt" || [ -e "$attempt/exit" ]; then printf '%s\n' "$attempt"; fi
done
exit 0
