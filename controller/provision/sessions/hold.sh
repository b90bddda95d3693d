# shellcheck shell=bash
# hold.sh [keep|tmux]: a job that only holds its allocation, for sessions to enter.
attempt=${PROVISION_SPOOL%/*}
DESERTED_S=180

if [ "${1-}" = tmux ]; then
    command -v tmux >/dev/null || { echo "there is no tmux here: add it to env.conda_packages" && exit 1; }
    private=$(mktemp -d /tmp/provision-XXXXXX) || exit
    trap 'tmux -S "$private/tmux" kill-server 2>/dev/null; rm -rf "$private"' EXIT
    # shellcheck disable=SC2016  # tmux's shell expands it
    PROVISION_PANE=${0%/*}/pane.sh tmux -S "$private/tmux" new-session -d 'exec sh "$PROVISION_PANE"' || exit
    echo "tmux=$private/tmux" >>"$attempt/notes"
fi
echo $$ >"$attempt/holder"
touch "$attempt/attended"
echo "ready=yes" >>"$attempt/notes"

# A pattern reads the folder afresh, where NFS would remember that one name was missing.
until compgen -G "$attempt/release[d]" >/dev/null; do
    if compgen -G "$attempt/code-server.reques[t]" >/dev/null && mv "$attempt"/code-server.{request,started}; then
        (
            "$(<"$attempt/code-server.started")/bin/node" "$attempt/code-server.cjs" >"$attempt/code-server.log" 2>&1
            rm -f "$attempt/service.json"
            mv "$attempt"/code-server.{started,ended}
        ) &
    fi
    case ${1-} in
    tmux) tmux -S "$private/tmux" has-session 2>/dev/null || exit 0 ;;
    keep) ;;
    *) [ -z "$(find "$attempt/attended" -mmin +$((DESERTED_S / 60)))" ] || { echo "nobody is attached" && exit 0; } ;;
    esac
    sleep 0.5
done
exit "$(cat "$attempt/released")"
