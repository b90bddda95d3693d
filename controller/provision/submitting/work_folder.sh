# shellcheck shell=bash
# The folder that a job runs in. It is filled as the job starts, so that its code can be swapped until then.

# work_folder ACTION FOLDER
work_folder() {
    local python=$AGENT_PYTHON
    "$python" -ISc '' 2>/dev/null || python=$(find_python "$ROOT" 6) ||
        { echo "provision: this node has no Python 3.6 or later; \`provision\` installs one" >&2 && return 1; }
    "$python" -IS "$AGENT_FOLDER/provision_agent/work_folder.py" "$1" "$JOB_FOLDER" "$2" "$PROVISION_JOB"
}

# link_datasets FOLDER PAIRS
link_datasets() {
    local folder=$1
    eval "set -- $2"
    while [ $# -gt 0 ]; do
        ln -sfn "$2" "$folder/$1" || return
        shift 2
    done
}

# prepare_work_folder FOLDER: once, though the tasks of a script's own array share it, and start together.
prepare_work_folder() {
    until [ -e "$1.ready" ]; do
        if ln -sn "$ATTEMPT" "$1.lock" 2>/dev/null; then
            work_folder fill "$1" && touch "$1.ready" || return
        elif [ ! -L "$1.lock" ]; then
            return 1
        elif is_running "$(readlink "$1.lock")"; then
            pause 1
        else
            rm -f "$1.lock"
        fi
    done
    work_folder lock "$1"
}
