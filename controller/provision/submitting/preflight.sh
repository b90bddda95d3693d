# shellcheck shell=bash
# shellcheck disable=SC2154  # it shares the variables of user_job.sh
# Acting on what the agent finds: leaving a bad GPU, and stopping a run by the user's rules.

MAX_MOVES=2
EXCLUDED_FOR_S=86400
PREFLIGHT_WAIT_TENTHS=30 # a driver that is slower holds nothing up: its verdict is heeded when it comes

moves_so_far() { cat "$own_folder"/attempt-*/notes 2>/dev/null | grep -c '^moved='; }

await_preflight() {
    local tenths
    for ((tenths = 0; tenths < PREFLIGHT_WAIT_TENTHS; tenths++)); do
        [ -z "$PREFLIGHT" ] || compgen -G "$ATTEMPT/preflight-*" >/dev/null && return
        [ ! -e "$agent_files-stopped" ] || return
        pause 0.1
    done
}

# Sets `ending` if the job is to leave this node, or to stop.
heed_agent() {
    local file verdict gpus reason
    if [ -z "$ending" ] && compgen -G "$ATTEMPT/sto[p]" >/dev/null; then
        ending=CANCELLED
        note stopped "$(cat "$ATTEMPT/stop")"
        echo "provision: stopped by your rule: $(cat "$ATTEMPT/stop")" >&2
    fi
    for file in "$ATTEMPT"/preflight-*; do
        [[ ${heeded-} != *"$file "* ]] || continue
        read -r verdict gpus reason 2>/dev/null <"$file" || continue
        heeded="${heeded-}$file "
        [ "$verdict" != bad ] || leave_bad_node "${file##*/preflight-}" "$gpus" "$reason"
    done
}

# leave_bad_node NODE GPUS REASON
leave_bad_node() {
    make_private "$ROOT/excluded" && write_file "$ROOT/excluded/$1" "$(($(date +%s) + EXCLUDED_FOR_S)) $3 (job ${own_folder##*/})"
    note bad_node "$1"
    note bad_gpus "$2"
    if (($(moves_so_far) < MAX_MOVES)) && has_somewhere_else; then
        ending=${ending:-MOVED} move_reason="$1: $3"
    else
        echo "provision: on $1, $3; there is nowhere else to go, so it runs here" >&2
    fi
}

noted_so_far() { cat "$own_folder"/attempt-*/notes 2>/dev/null | sed -n "s/^$1=//p" | tr , '\n' | sort -u; }

# Of a bare node's GPUs, those that earlier attempts have not found bad.
sound_gpus() { tr ' ' '\n' <<<"$FITTING_GPUS" | grep -vxF "$(noted_so_far bad_gpus)" | paste -sd ' ' -; }

has_somewhere_else() {
    if [ -n "$UNDER_SLURM" ]; then
        can_move_under_slurm
    else
        ! noted_so_far bad_gpus | grep -qx -e - && (($(sound_gpus | wc -w) >= GPUS))
    fi
}

# Returns only if Slurm will not have it.
move() {
    echo "provision: moving off $move_reason" >&2
    note moved "$move_reason"
    note end REQUEUED
    [ -n "$UNDER_SLURM" ] || { end_attempt 124 && exec bash "$JOB_FOLDER/run.sh" $((restarts + 1)); }
    requeue_elsewhere && finish 124
    finish 1 NODE_FAIL
}
