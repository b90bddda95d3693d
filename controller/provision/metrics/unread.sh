# shellcheck shell=sh
# The agent's training/unread.py says what this is for.

read_until=$(($(date +%s) + 20))

# read_rest ATTEMPT: fails while there is more of its log to read. What cannot be read leaves `unreadable`, with why.
read_rest() {
    [ -f "$1/unread" ] && ! is_running "$1" || return 0
    [ "$(date +%s)" -lt "$read_until" ] || return 1
    (
        attempt=$(cd "$1" && pwd) && cd / || exit
        { IFS= read -r python && IFS= read -r agent; } <"$attempt/unread" || exit
        # The compute node's Python may be missing here, or be for another processor.
        "$python" -sS -c '' 2>/dev/null || python=python3
        why=$(PYTHONPATH=$agent nice "$python" -sS -m provision_agent.training.unread "$attempt" 2>&1) ||
            { mv "$attempt/unread" "$attempt/unreadable" && printf '\n%s\n' "$why" >>"$attempt/unreadable"; }
    ) </dev/null 2>/dev/null
    [ ! -f "$1/unread" ] || [ ! -w "$1" ]
}
