# shellcheck shell=sh disable=SC2154,SC2086
# job_records [-t] IDS: what is read of each job. Nothing of its variables leaves the cluster but the task's index.
job_records() {
    limited 40 qstat -f -w "$@" 2>/dev/null | awk '
        /^Job Id: / { print }
        $1 == "Variable_List" && match($0, /PROVISION_INDEX=[0-9]+/) { print "    index = " substr($0, RSTART + 16, RLENGTH - 16) }
        $1 == "Submit_arguments" && match($0, / \/.*\/queued\.sh$/) {
            count = split(substr($0, RSTART), parts, " /"); print "    script = /" parts[count]
        }
        /^    (job_state|comment|depend|Hold_Types|Exit_status|Job_Name|Job_Owner|queue|exec_host|resources_used.walltime) = / { print }
        /^    Resource_List\.(nodect|'"${GPU_RESOURCE:-ngpus}"') = / { print }'
}

own_ids() { limited 30 qselect -u "$(id -un)" 2>/dev/null; }

own_jobs() (
    set -f
    ids=$(own_ids) || exit
    [ -n "$ids" ] || exit 0
    records=$(job_records $ids)
    [ -n "$records" ] || [ "$(own_ids)" != "$ids" ] || exit
    printf '%s\n' "$records" | awk '/^Job Id: / { id = $3 } sub(/^    script = /, "") { print id, $0 }'
)

# Of two -W depend, qsub would keep one.
submit_job() {
    depend=$(IFS=: && echo "${OWN_DEPEND:+$OWN_DEPEND${1:+,}}${1:+afterany:}$*")
    eval "set -- $OPTIONS"
    limited 120 qsub "$@" ${depend:+-W "depend=$depend"} "$queued"
}

is_waiting() { job_records "$1" | grep -q 'job_state = [QHW]'; }

delete_waiting() { ! is_waiting "$1" || limited 30 qdel "$1"; }

# revise_dependents OLD [NEW:...]: what waits for OLD is told so again, and to wait for the others as well.
revise_dependents() (
    set -f
    ids=$(own_ids) && [ -n "$ids" ] || exit 0
    job_records $ids | awk -v old="${1%%.*}" -v new="${2-}" '
        /^Job Id: / { id = $3 }
        $1 == "depend" {
            revised = ""; is_affected = 0
            for (k = 1; k <= split($3, kinds, ","); k++) {
                count = split(kinds[k], jobs, ":")
                if (jobs[1] !~ /^after/) continue
                listed = jobs[1]; has_old = 0
                for (j = 2; j <= count; j++) {
                    sub(/@.*/, "", jobs[j])
                    has_old += index(jobs[j], old ".") == 1
                    listed = listed ":" jobs[j]
                }
                for (j = 1; has_old && j <= split(new, added, ":"); j++) {
                    number = added[j]; sub(/\..*/, "", number)
                    if (!index(listed, ":" number ".")) listed = listed ":" added[j]
                }
                is_affected += has_old
                revised = revised (revised == "" ? "" : ",") listed
            }
            if (is_affected) print id, revised
        }' | while read -r id depend; do limited 30 qalter -W "depend=$depend" "$id"; done
)

read_queue() {
    section pbs-queue
    ids=$(own_ids) || return 0
    records=$([ -z "$ids" ] || { set -f && job_records -t $ids; })
    # One that has gone since may have submitted itself again first, so the answer may lack a job that lives.
    [ "$(printf '%s\n' "$records" | grep -c '^Job Id: [0-9]*\(\[\]\)\{0,1\}\.')" -ge "$(printf '%s\n' "$ids" | grep -c .)" ] || return 0
    printf '%s\nanswered\n' "$records"
    forget_secrets "$@"
}

# each_copy FOLDER INDEX: a job's ids, or its task's. A requeued one has an id of its own.
each_copy() (
    set -f
    ids=$(copies_of "$1") || exit
    [ -n "$2" ] && [ -n "$ids" ] || { printf '%s\n' "$ids" && exit; }
    job_records -t $ids | awk -v wanted="$2" '/^Job Id: / { id = $3 }
        $1 == "job_state" && $3 != "X" && index(id, "[" wanted "]") || $1 == "index" && $3 == wanted { print id }'
)
