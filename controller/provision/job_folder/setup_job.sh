# shellcheck shell=bash
# The run.sh of a probe, an install or a proof.

begin_attempt "$JOB_FOLDER" "${SLURM_RESTART_COUNT:-0}"
cd "$JOB_FOLDER" || exit
export PROVISION_RESULT=$ATTEMPT/result
if [ -n "$USES_GPU" ]; then
    write_file "$ATTEMPT/node" "$(describe_node)"
    [ -z "$AGENT_PYTHON" ] || start_agent
fi

trap 'kill -TERM "$command" 2>/dev/null' TERM
(
    exec </dev/null 9>&-
    # shellcheck source=/dev/null
    . "$JOB_FOLDER/command.sh"
) &
command=$!
while kill -0 $command 2>/dev/null; do
    ((SECONDS < LIMIT_S)) || kill -TERM 0
    ((SECONDS < LIMIT_S + 30)) || kill -KILL 0
    pause 0.2
done
wait $command
status=$?
stop_agent
end_attempt $status
exit $status
