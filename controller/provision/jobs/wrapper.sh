# shellcheck shell=bash
# Runs a job's command once: claims the attempt, keeps its lease, starts the agent, and records the end.

ATTEMPT=$JOB_FOLDER/attempt-${SLURM_RESTART_COUNT:-0}
mkdir "$ATTEMPT" || exit 1 # a doubled submit runs once
mkdir "$ATTEMPT/spool"
echo "$(uname -n) $$" >"$ATTEMPT/owner"
cd "$JOB_FOLDER" || exit 1
PATH=$PATH${PROVISION_INHERITED_PATH:+:$PROVISION_INHERITED_PATH}
export PROVISION_SPOOL=$ATTEMPT/spool PROVISION_RESULT=$ATTEMPT/result PYTHONUNBUFFERED=1

keep_lease() {
    trap '' TERM
    local started=$SECONDS beats=0
    while kill -0 $$ 2>/dev/null; do
        ((beats++ % 10)) || touch "$ATTEMPT/lease"
        ((SECONDS - started < LIMIT_S)) || kill -TERM 0
        ((SECONDS - started < LIMIT_S + 30)) || break
        sleep 1
    done
    # The wrapper was killed. What it left running must not go on beside the job that replaces it.
    [ -e "$ATTEMPT/exit" ] || kill -KILL 0
}
keep_lease </dev/null >/dev/null 2>&1 &
lease=$!

[ -z "$USES_GPU" ] || write_file "$ATTEMPT/node" "$(describe_node)"

# The agent stops when descriptor 9 closes. The command never gets it, so its children cannot keep it open.
if [ -n "$USES_GPU" ] && [ -n "$AGENT_PYTHON" ]; then
    exec 9> >(
        exec >"$ATTEMPT/agent.log" 2>&1
        PYTHONPATH=$AGENT_FOLDER "$AGENT_PYTHON" -s -m provision_agent
        touch "$ATTEMPT/agent-stopped"
    )
fi

trap 'kill -TERM "$command" 2>/dev/null' TERM
(
    exec </dev/null 9>&-
    # shellcheck source=/dev/null
    . "$JOB_FOLDER/command.sh"
) &
command=$!
wait $command
status=$?
while kill -0 $command 2>/dev/null; do wait $command; done

if [ -n "$USES_GPU" ] && [ -n "$AGENT_PYTHON" ]; then
    exec 9>&-
    for _ in {1..50}; do [ -e "$ATTEMPT/agent-stopped" ] || sleep 0.1; done
fi
write_file "$ATTEMPT/exit" "$status"
disown $lease
kill -KILL $lease
exit "$status"
