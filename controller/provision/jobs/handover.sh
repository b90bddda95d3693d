# shellcheck shell=sh
# The steps of a move, in one copy's FOLDER. Each may be run again. Two links decide, and each is made once:
#   claim   -> movable: the job stays here.     -> moved.json: it runs elsewhere.
#   arrival -> arriving: this copy may run.     -> lapsed: it never will.
# `held` names the move that has yet to settle this copy's place in the queue.
trap '' HUP PIPE

# decide LINK WISH: prints what was decided, by whoever was first.
decide() {
    [ -L "$FOLDER/$1" ] || ln -s "$2" "$FOLDER/$1" || [ -L "$FOLDER/$1" ] || return
    readlink "$FOLDER/$1"
}

has_moved() { [ "$(readlink "$FOLDER/claim")" = moved.json ]; }
is_held() { [ "$(cat "$FOLDER/held" 2>/dev/null)" = "$TOKEN" ]; }
is_arriving() { [ "$(cut -d ' ' -f 1 "$FOLDER/arriving" 2>/dev/null)" = "$TOKEN" ]; }

answer() {
    section answer
    echo "$1"
}

# Runs a scheduler's script on the id in this folder: a search of the queue could find the other copy.
tell_scheduler() {
    id=$(cat "$FOLDER/scheduler-id" 2>/dev/null) || return 0
    case $id in '' | *[!][A-Za-z0-9._@-]*) return 1 ;; esac
    (eval "$(printf '%s\n' "$1" | sed "s/<id>/$id/g")")
}

# The timer ends the hold if the laptop does not. It comes first, so that there is never a hold without one.
start_timer() {
    write_file "$FOLDER/timer.sh" "$TIMER" && write_file "$FOLDER/held" "$TOKEN" || return
    (
        unset PROVISION_SECRETS
        cd / || exit
        ! have setsid || exec setsid sh "$FOLDER/timer.sh"
        exec sh "$FOLDER/timer.sh"
    ) </dev/null >/dev/null 2>&1 &
}

run_timer() {
    until=$(($(date +%s) + WAIT_S))
    while is_held && [ "$(date +%s)" -lt $until ]; do sleep 1; done
    for _ in $(seq 60); do
        is_held || return 0
        if is_arriving; then withdraw_copy; else end_hold; fi && rm -f "$FOLDER/held" && return
        sleep 30
    done
}

# At the cluster that the job leaves.

pin() { answer "$(decide claim movable)"; }

hold() {
    [ ! -e "$FOLDER/cancelled" ] && [ "$(readlink "$FOLDER/claim")" != movable ] || return 0
    start_timer || return
    has_moved || tell_scheduler "$HOLD" || return
    answer held
}

give_up() {
    is_held || return 0
    write_file "$FOLDER/moved.json" "$POINTER" && claim=$(decide claim moved.json) || return
    [ "$claim" != moved.json ] || [ -e "$FOLDER/cancelled" ] || answer moved
}

end_hold() {
    is_held || return 0
    if has_moved; then
        tell_scheduler "$CANCEL"
    else # a job that is no longer pending may be refused a release, and needs none
        tell_scheduler "$RELEASE" || [ -e "$FOLDER/cancelled" ] || [ -d "$FOLDER/attempt-0" ]
    fi && rm -f "$FOLDER/held"
}

close_behind() { write_file "$FOLDER/delivered" yes && end_hold; }

# At the cluster that it goes to.

# Only a copy that never ran is removed. Any other may be the job itself, seen through a shared root.
make_room() {
    if [ ! -e "$FOLDER/job.json" ] || [ "$(readlink "$FOLDER/arrival")" = lapsed ]; then
        for attempt in "$FOLDER"/attempt-* "$FOLDER"_*/attempt-*; do
            ! is_running "$attempt" || { answer busy && return; }
        done
        [ ! -e "$FOLDER/arriving" ] || rm -rf "$FOLDER" "$FOLDER"_[0-9]* || return
        answer free
    elif [ -e "$FOLDER/arriving" ] && [ ! -L "$FOLDER/arrival" ]; then
        answer busy
    else
        answer taken
    fi
}

admit() {
    is_arriving || return 0
    arrival=$(decide arrival arriving) || return
    if [ "$arrival" = arriving ]; then answer admitted && { ! is_held || rm -f "$FOLDER/held"; }; else answer lapsed; fi
}

withdraw_copy() {
    is_arriving || return 0
    arrival=$(decide arrival lapsed) || return
    [ "$arrival" = lapsed ] || { answer admitted && return; }
    answer lapsed
    # With no id yet, its submit may still be under way, and the timer has to look again.
    is_held && [ -s "$FOLDER/scheduler-id" ] || return 0
    tell_scheduler "$CANCEL" && rm -f "$FOLDER/held"
}
