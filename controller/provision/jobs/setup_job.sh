# shellcheck shell=bash
# The supervisor of a probe, an install or a proof, which must run where there is no Python yet.
# It keeps the same records as the one in provision_agent.
PATH=$PATH${PROVISION_INHERITED_PATH:+:$PROVISION_INHERITED_PATH}
ATTEMPT=$JOB_FOLDER/attempt-$ATTEMPT_NUMBER
export PYTHONUNBUFFERED=1 PROVISION_SPOOL=$ATTEMPT/spool PROVISION_RESULT=$ATTEMPT/result

keep_lease() {
    trap '' HUP TERM USR1 USR2
    local beats=0
    while kill -0 $$ 2>/dev/null; do
        ((beats++ % 10)) || touch "$ATTEMPT/lease"
        sleep 1
    done
    # The supervisor was killed. What it left running must not go on beside the job that replaces it.
    [ -e "$ATTEMPT/exit" ] || kill -KILL 0
}

keep_limit() {
    trap '' HUP TERM USR1 USR2
    until ((SECONDS >= LIMIT_S)) || [ -e "$JOB_FOLDER/cancelled" ]; do sleep 0.5; done
    kill -TERM 0 # once, so that it can clear up
    for _ in {1..30}; do sleep 1; done
    kill -KILL 0
}

# pause SECONDS: a signal to the whole job must not put "Terminated" in its log.
pause() { { sleep "$1"; } 2>/dev/null; }

# It stops when descriptor 9 closes, which the program must therefore not get.
start_agent() {
    agent_files=$ATTEMPT/agent
    exec 9> >(
        trap '' HUP INT TERM USR1 USR2
        exec >"$agent_files.log" 2>&1
        cd / # or the project's modules would hide Python's
        [ -x "$AGENT_PYTHON" ] || AGENT_PYTHON=$(find_python "${JOB_FOLDER%/jobs/*}" 7)
        for _ in {1..5}; do # one that is killed is started again, and takes up where it was
            PROVISION_AGENT=$AGENT_SETTINGS PYTHONPATH=$AGENT_FOLDER "$AGENT_PYTHON" -sS -m provision_agent $$
            (($? > 128)) || break
        done
        touch "$agent_files-stopped"
    )
}

stop_agent() {
    [ -n "${agent_files-}" ] || return 0
    exec 9>&-
    for _ in {1..100}; do [ -e "$agent_files-stopped" ] || pause 0.05; done
}

cd "$JOB_FOLDER" || exit
if ! problem=$(mkdir "$ATTEMPT" 2>&1); then
    [ -d "$ATTEMPT" ] || fail "$problem"
    exit 0 # a doubled submit runs once
fi
mkdir "$PROVISION_SPOOL"
echo "$(uname -n) $$" >"$ATTEMPT/owner"
printf '%s\n' ${JOB_NOTES:+"$JOB_NOTES"} "began=$(date +%s)" >"$ATTEMPT/notes"
keep_lease </dev/null >/dev/null 2>&1 &
lease=$!
disown $lease

if [ -n "$USES_GPU" ]; then
    write_file "$ATTEMPT/node" "$(printf '%s\n' "$NODE_FACTS" && describe_node)"
    take_gpu || { write_file "$ATTEMPT/exit" 1 && exit 1; }
    [ -z "$AGENT_PYTHON" ] || start_agent
fi

trap 'kill -TERM "$command" 2>/dev/null' TERM
(
    exec </dev/null 9>&-
    # shellcheck source=/dev/null
    . "$JOB_FOLDER/command.sh"
) &
command=$!
keep_limit </dev/null >/dev/null 2>&1 9>&- &
limit=$!
disown $limit
while :; do # a trapped signal ends a wait too
    wait $command 2>/dev/null
    status=$?
    { ((status > 128)) && kill -0 $command 2>/dev/null; } || break
done
kill -KILL $limit 2>/dev/null
stop_agent
((status == 0)) || [ ! -e "$JOB_FOLDER/cancelled" ] || echo end=CANCELLED >>"$ATTEMPT/notes"
write_file "$ATTEMPT/exit" "$status"
kill -KILL $lease 2>/dev/null
exit "$status"
