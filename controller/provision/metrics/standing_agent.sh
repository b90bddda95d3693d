# shellcheck shell=sh
folder=$ROOT/standing/$(uname -n | cut -d . -f 1)

is_standing() { pid=$(cat "$folder/pid" 2>/dev/null) && ps -o args= -p "$pid" | grep -q 'provision_agent$'; }
# shellcheck disable=SC2012  # the agent names these files
newest_age() { newest=$(ls -t "$folder"/spool/* 2>/dev/null | head -n 1) && modified=$(modified_at "$newest") && echo $(($(date +%s) - modified)); }

stop() {
    is_standing && kill "$pid"
    for _ in $(seq 50); do is_standing && sleep 0.1; done
    ! is_standing || kill -KILL "$pid"
    rm -f "$folder/pid" "$folder/serving"
}

start() {
    python=$(find_python "$ROOT" 10 || find_python "$ROOT" 7) || fail "there is no Python 3.7 or later; \`provision\` installs one"
    make_private "$folder/spool" && write_file "$folder/settings" "$AGENT_FOLDER $SETTINGS" && cd / || exit
    PROVISION_SPOOL=$folder/spool PROVISION_AGENT=$SETTINGS PYTHONPATH=$AGENT_FOLDER \
        $(command -v setsid || echo nohup) "$python" -sS -m provision_agent </dev/null >"$folder/log" 2>&1 3>&- &
    echo $! >"$folder/pid"
    for _ in $(seq 100); do [ -n "$(find "$folder/spool" -type f -newer "$folder/settings")" ] || ! kill -0 $! 2>/dev/null || sleep 0.1; done
}

case $ACTION in
stop) stop ;;
start) is_standing && [ "$(cat "$folder/settings")" = "$AGENT_FOLDER $SETTINGS" ] || { stop && start; } ;;
esac
section agent
! is_standing || echo running=yes
echo "serving=$(cat "$folder/serving" 2>/dev/null)"
echo "age=$(newest_age)"
echo "problem=$(tail -n 1 "$folder/log" 2>/dev/null)"
