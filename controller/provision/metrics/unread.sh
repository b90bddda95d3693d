# shellcheck shell=sh
# The agent's training/unread.py says what this is for.

read_until=$(($(date +%s) + 20))

# read_rest ATTEMPT: fails while there is more of its log to read. What cannot be read leaves `unreadable`, with why.
# On a full disk the bookmark stays too, for a later call.
read_rest() {
    [ -f "$1/unread" ] && ! is_running "$1" || return 0
    [ "$(date +%s)" -lt "$read_until" ] || return 1
    (
        attempt=$(cd "$1" && pwd) && cd / || exit
        { IFS= read -r python && IFS= read -r agent; } <"$attempt/unread" || exit
        # The compute node's Python may be missing here, or be for another processor.
        "$python" -sS -c '' 2>/dev/null || python=python3
        why=$(PYTHONPATH=$agent nice "$python" -sS -m provision_agent.training.unread "$attempt" 2>&1) &&
            { rm -f "$attempt/unreadable"; exit 0; }
        case $why in *'No space left'* | *'quota exceeded'*) touch "$attempt/unreadable"; exit 75 ;; esac
        mv "$attempt/unread" "$attempt/unreadable" && printf '\n%s\n' "$why" >>"$attempt/unreadable"
    ) </dev/null 2>/dev/null
    [ $? = 75 ] || [ ! -f "$1/unread" ] || [ ! -w "$1" ]
}
