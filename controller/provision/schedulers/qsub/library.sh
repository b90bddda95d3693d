# shellcheck shell=sh
# Each scheduler adds to these:
#   own_jobs          lines of "ID SCRIPT" for this user's unfinished jobs; it fails if there is no answer
#   submit_job IDS    runs qsub on $queued with $OPTIONS, to start after those jobs
#   delete_waiting ID

use_qsub() {
    { have qsub && have qstat; } || load_login_environment "${SITE_SETUP-}" 2>/dev/null || load_login_environment 2>/dev/null
}

# copies_of FOLDER: the ids of the unfinished jobs that run it, oldest first.
copies_of() {
    listed=$(own_jobs) || return
    printf '%s\n' "$listed" | SCRIPT=$1/queued.sh awk 'substr($0, length($1) + 2) == ENVIRON["SCRIPT"] { print $1 }' | sort -n
}

# A supervisor removes its job's secrets as it ends. This is for a job that was deleted or killed first.
forget_secrets() {
    for job; do
        [ -e "$job/secrets" ] && [ -s "$job/scheduler-id" ] || continue
        ! copies=$(copies_of "$PWD/$job") || [ -n "$copies" ] || rm -f "$job/secrets"
    done
}
