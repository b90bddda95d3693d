# shellcheck shell=bash
# The run.sh of a job that the user submitted. job.sh, beside it, is the program.

[ "${1-}" != node ] || run_on_node
[ "${1-}" != agent ] || watch_node
if [ -n "$UNDER_SLURM" ]; then
    [ -z "$TASKS" ] || export PROVISION_TASK=$SLURM_ARRAY_TASK_ID
    restarts=${SLURM_RESTART_COUNT:-0}
else
    restarts=${1:-0}
fi
[ -n "$TASKS" ] || unset PROVISION_TASK
own_folder=$JOB_FOLDER${PROVISION_TASK:+_$PROVISION_TASK}

# What the laptop is told. The last line for each key counts.
note() { printf '%s=%s\n' "$1" "$2" >>"$ATTEMPT/notes"; }

# finish STATUS [STATE]: the state is given where the status alone would mislead.
finish() {
    [ -z "${2-}" ] || note end "$2"
    note ended "$(date +%s)"
    end_attempt "$1"
    exit "$1"
}

is_cancelled() { [ -e "$JOB_FOLDER/cancelled" ] || [ -e "$own_folder/cancelled" ]; }

# Slurm sends the same signal whatever its reason, which it writes only to the log.
slurms_reason() {
    local said
    said=$(tail -c "+$((earlier_bytes + 1))" "$error_log" 2>/dev/null | tail -c 100000 |
        grep -ao "JOB $SLURM_JOB_ID ON .* CANCELLED AT .*" | tail -n 1)
    case $said in
    *"TIME LIMIT"*) echo TIMEOUT ;;
    *PREEMPTION*) echo PREEMPTED ;;
    *"NODE FAILURE"*) echo NODE_FAIL ;;
    *REQUEUE*) echo REQUEUED ;;
    ?*) echo CANCELLED ;;
    esac
}

is_preempted() { limited 20 scontrol -o show job "$SLURM_JOB_ID" 2>/dev/null | grep -q 'PreemptTime=[0-9]'; }

# As the grace before a preemption begins, Slurm signals a job's steps and nothing else. So this one is a step.
listen_for_preemption() {
    exec </dev/null >/dev/null 2>&1 8>&- 9>&-
    # shellcheck disable=SC2046  # one word or none
    srun --nodes=1 --ntasks=1 $(srun --help | grep -om 1 -e --overlap) sleep infinity
    ! is_preempted || touch "$ATTEMPT/preempted"
}

# shellcheck disable=SC2329,SC2154  # a trap calls it, and program.sh sets $program
on_term() {
    if [ -z "$UNDER_SLURM" ]; then
        ending=CANCELLED
    elif slurm_ending=$(slurms_reason) && [ -n "$slurm_ending" ]; then
        note end "$slurm_ending" # now, since KILL may follow
        [ "$slurm_ending" != PREEMPTED ] || [ "$WARNING" = TERM ] || on_warning
    else
        kill -TERM "$program" 2>/dev/null
    fi
}

on_warning() {
    ((REQUEUES)) && [ -z "$warned_at" ] || return 0
    warned_at=$SECONDS
    echo "provision: this attempt is about to end; sending SIG$WARNING" >&2
    if [ -n "$ON_EACH_NODE" ]; then touch "$ATTEMPT/warned"; else warn_program; fi
}

# Sets `ending` if it is for us to stop the program.
keep_time() {
    local elapsed=$((SECONDS - began))
    if [ -z "$UNDER_SLURM" ]; then
        ! is_cancelled || ending=CANCELLED
        ((LIMIT_S == 0 || elapsed < LIMIT_S - LEAD_S)) || on_warning
        ((LIMIT_S == 0 || elapsed < LIMIT_S)) || ending=TIMEOUT
    fi
    [ ! -e "$ATTEMPT/preempted" ] || on_warning
    heed_agent
    ((SMOKE_S == 0 || elapsed < SMOKE_S)) || ending=COMPLETED
    [ -z "$warned_at" ] || ((SECONDS - warned_at < LEAD_S * 9 / 10)) || ending=${ending:-TIMEOUT}
}

run_program() {
    local name
    warned_at='' slurm_ending='' began=$SECONDS
    if [ -n "$ON_EACH_NODE" ]; then
        start_program srun --nodes="$NNODES" --ntasks="$NNODES" --ntasks-per-node=1 --kill-on-bad-exit=1 \
            --export=ALL ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"} bash "$JOB_FOLDER/run.sh" node
    else
        [ -z "$UNDER_SLURM" ] || ((REQUEUES == 0)) || [ -n "$MAKES_STEPS" ] || { listen_for_preemption & disown; }
        start_main_agent
        [ -z "$UNDER_SLURM" ] || watch_other_nodes
        await_preflight
        heed_agent
        [ "$ending" != MOVED ] || { stop_agent && move; }
        stage_data
        start_program "$JOB_FOLDER/job.sh"
    fi
    # Slurm takes this shell for the user's script, so what it sends here is passed on.
    # shellcheck disable=SC2064
    for name in HUP INT USR1 USR2 URG; do trap "kill -s $name $program 2>/dev/null" $name; done
    ((REQUEUES == 0)) || trap on_warning USR1
    trap on_term TERM
    while [ -z "$ending" ] && kill -0 "$program" 2>/dev/null; do
        pause 0.5
        keep_time
    done
    # Slurm clears up after its own jobs, and does it with more grace.
    [ -n "$UNDER_SLURM" ] && [ -z "$ending" ] || stop_program
    wait "$program" 2>/dev/null
    status=$?
    stop_agent
    unstage_data
    ((status == 0)) || heed_agent
    [ "$ending" != MOVED ] || move
}

requeue() {
    echo "provision: queueing again ($((restarts - $(moves_so_far) + 1)) of $REQUEUES)" >&2
    note end REQUEUED
    if [ -n "$UNDER_SLURM" ]; then
        trap '' TERM
        limited 60 scontrol requeue "$SLURM_JOB_ID" 2>/dev/null || return # Slurm may have done it already
        finish 124
    fi
    end_attempt 124
    exec bash "$JOB_FOLDER/run.sh" $((restarts + 1))
}

begin_attempt "$own_folder" "$restarts"
ending=''
error_log=$(readlink /proc/$$/fd/2)
earlier_bytes=$([ ! -f "$error_log" ] || wc -c <"$error_log") # what other attempts wrote
note log "$(readlink /proc/$$/fd/1)"
note error_log "$error_log"
export PROVISION_LOGS=''
while IFS= read -r log; do
    [ ! -f "$log" ] || PROVISION_LOGS+=$(printf '%q %d ' "$log" "$(wc -c <"$log")")
done < <({ readlink /proc/$$/fd/[12] || echo "$JOB_FOLDER/output${PROVISION_TASK:+-$PROVISION_TASK}.log"; } | uniq)
note node "${SLURM_JOB_NODELIST:-$(uname -n)}"
if [ -n "$UNDER_SLURM" ]; then
    note slurm_id "${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}"
    note slurm_job_id "$SLURM_JOB_ID"
else
    trap 'ending=CANCELLED' TERM
    [ -n "${PROVISION_TASK-}" ] || wait_for_dependencies
    [ -z "$TASKS" ] || [ -n "${PROVISION_TASK-}" ] || run_tasks
    # shellcheck disable=SC2034  # turns.sh reads it
    FITTING_GPUS=$(sound_gpus)
    if ((GPUS)); then wait_for_gpus; else export CUDA_VISIBLE_DEVICES=; fi
fi
! is_cancelled || finish 143 CANCELLED
note began "$(date +%s)"

export PROVISION_ROOT=$ROOT PROVISION_JOB=${own_folder##*/} PROVISION_RESTARTS=$((restarts - $(moves_so_far))) PROVISION_WORK=$JOB_FOLDER/work
export PROVISION_DONE=$ATTEMPT/done
[ -L "$JOB_FOLDER/code" ] || PROVISION_WORK=$PWD
[ -z "$IS_SWEEP" ] || [ ! -L "$JOB_FOLDER/code" ] || PROVISION_WORK=$own_folder/work
[ ! -L "$JOB_FOLDER/code" ] || prepare_work_folder "$PROVISION_WORK" || finish 1
export NNODES=${SLURM_JOB_NUM_NODES:-1} NODE_RANK=0 NPROC_PER_NODE=$((GPUS > 0 ? GPUS : 1)) MASTER_ADDR=127.0.0.1
((NNODES == 1)) || MASTER_ADDR=$(uname -n)
MASTER_PORT=$(free_port)
export MASTER_PORT PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$AGENT_FOLDER
[ -z "$ON_EACH_NODE" ] || export WORLD_SIZE=$((NNODES * NPROC_PER_NODE))
# A script's own `--export=NONE` would otherwise hide the environment from its srun.
[ -z "$UNDER_SLURM" ] || export SLURM_EXPORT_ENV=ALL

# For a session that enters the job. Named one by one, since the environment may hold secrets.
{
    for name in PROVISION_{ROOT,JOB,RESTARTS,WORK,DONE,SPOOL,TASK} PYTHONPATH MASTER_{ADDR,PORT} NNODES NODE_RANK NPROC_PER_NODE; do
        [ -z "${!name-}" ] || printf 'export %s=%q\n' "$name" "${!name}"
    done
    printf 'export PROVISION_PROGRAM_OF=%q\n' "$ATTEMPT"
    [ -n "$UNDER_SLURM" ] || printf 'export CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=%q\n' "$CUDA_VISIBLE_DEVICES"
} >"$ATTEMPT/variables"
note host "$(uname -n)"

run_program
[ -n "$slurm_ending" ] || [ -z "$UNDER_SLURM" ] || ((status != 143)) || slurm_ending=$(slurms_reason)
[ -n "$slurm_ending" ] || [ -z "$UNDER_SLURM" ] || ((REQUEUES == 0)) || ! is_preempted || slurm_ending=PREEMPTED
ending=${slurm_ending:-${ending:-${warned_at:+TIMEOUT}}}
[ ! -e "$PROVISION_DONE" ] || ((status)) || ending=''
if is_cancelled && { [ -n "$ending" ] || ((status)); }; then ending=CANCELLED; fi
if [[ $ending =~ TIMEOUT|PREEMPTED ]] && ((restarts - $(moves_so_far) < REQUEUES)); then requeue; fi
case $ending in
'') ((status <= 128)) || echo "provision: the program ended with status $status (SIG$(kill -l $status 2>/dev/null))" >&2 ;;
COMPLETED) status=0 ;;
*) ((status)) || status=124 ;; # so that what depends on its success does not start
esac
[ "$ending" != TIMEOUT ] || [ -n "$slurm_ending" ] || echo "provision: stopped DUE TO TIME LIMIT" >&2
finish $status "$ending"
