# shellcheck shell=bash disable=SC2034,SC2154
# For a set-up job, which starts in its own folder. The scheduler's part has set $job_number.
JOB_NOTES="slurm_id=$job_number"
earlier=$(latest_attempt "$PWD")
! grep -qsx "$JOB_NOTES" "$earlier/notes" || ATTEMPT_NUMBER=$((${earlier##*-} + 1))
rm -f secrets

# The GPU is this job's for as long as the process that chose it lives. A probe has no agent, and runs nothing on one.
take_gpu() {
    [ -n "$AGENT_PYTHON" ] || return 0
    local python=$AGENT_PYTHON variables
    [ -x "$python" ] || python=$(find_python "${JOB_FOLDER%/jobs/*}" 6)
    read -r variables < <(
        cd / && PYTHONPATH=$AGENT_FOLDER exec "$python" -sS -m provision_agent.supervisor.schedulers.gpu_claims "$JOB_FOLDER" $$
    ) && eval "$variables"
}
