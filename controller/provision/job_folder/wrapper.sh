# shellcheck shell=bash
# What a set-up job's run.sh does: claims an attempt, keeps its lease, runs the agent, and records the end.

PATH=$PATH${PROVISION_INHERITED_PATH:+:$PROVISION_INHERITED_PATH}
export PYTHONUNBUFFERED=1

# begin_attempt FOLDER NUMBER
begin_attempt() {
    ATTEMPT=$1/attempt-$2
    make_private "$1" || exit
    if ! problem=$(mkdir "$ATTEMPT" 2>&1); then
        [ -d "$ATTEMPT" ] || fail "$problem"
        exit 0 # a doubled submit runs once
    fi
    mkdir "$ATTEMPT/spool"
    echo "$(uname -n) $$" >"$ATTEMPT/owner"
    export PROVISION_SPOOL=$ATTEMPT/spool
    keep_lease </dev/null >/dev/null 2>&1 &
    lease=$!
    disown $lease
}

keep_lease() {
    trap '' HUP TERM USR1 USR2
    local beats=0
    while kill -0 $$ 2>/dev/null; do
        ((beats++ % 10)) || touch "$ATTEMPT/lease"
        sleep 1
    done
    # The wrapper was killed. What it left running must not go on beside the job that replaces it.
    [ -e "$ATTEMPT/exit" ] || kill -KILL 0
}

# end_attempt STATUS
end_attempt() {
    write_file "$ATTEMPT/exit" "$1"
    kill -KILL "$lease" 2>/dev/null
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
