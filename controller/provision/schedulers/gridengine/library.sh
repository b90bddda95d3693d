# shellcheck shell=sh disable=SC2154
own_jobs() {
    xml=$(limited 30 qstat -xml -u "$(id -un)" 2>/dev/null) || return
    numbers=$(printf '%s\n' "$xml" | sed -n 's/.*<JB_job_number>\([0-9]*\)<.*/\1/p' | sort -nu | paste -s -d , -)
    [ -n "$numbers" ] || return 0
    # It also fails for a job that has ended since.
    details=$(limited 30 qstat -j "$numbers" 2>&1) || case $details in *"do not exist"*) ;; *) return 1 ;; esac
    printf '%s\n' "$details" | awk '/^job_number:/ { id = $2 } sub(/^script_file: */, "") { print id, $0 }'
}

submit_job() {
    holds=$(IFS=, && echo "${OWN_HOLDS:+$OWN_HOLDS${1:+,}}$*")
    eval "set -- $OPTIONS"
    limited 120 qsub -terse -C '' -cwd "$@" ${holds:+-hold_jid "$holds"} "$queued"
}

delete_waiting() { ! limited 30 qstat -s p -u "$(id -un)" | grep -q "^ *$1 " || limited 30 qdel "$1"; }

read_queue() {
    section gridengine-queue
    xml=$(limited 30 qstat -xml -u "$(id -un)" 2>/dev/null) || return 0
    printf '%s\nanswered\n' "$xml"
    stuck=$(printf '%s\n' "$xml" | awk -F '[<>]' '$2 == "JB_job_number" { id = $3 } $2 == "state" && $3 ~ /E/ { print id }' |
        sort -nu | head -n 20 | paste -s -d , -)
    section gridengine-errors
    [ -z "$stuck" ] || limited 30 qstat -j "$stuck" 2>/dev/null | grep -E '^(job_number|error reason)'
    forget_secrets "$@"
}
