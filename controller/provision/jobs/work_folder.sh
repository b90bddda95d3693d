# shellcheck shell=bash
# The folder that a job runs in. It is filled as the job starts, so that its code can be swapped until then.

# Copies, never links: a program that rewrites a file must change neither the snapshot nor an earlier job's results.
fill_work_folder() {
    mkdir -p "$1/$SUBFOLDER" || return
    if [ -n "$FROM_WORK" ]; then
        [ -e "$FROM_WORK.ready" ] || { echo "provision: the job that this one starts from never ran" >&2 && return 1; }
        cp -RPp "$FROM_WORK/." "$1" && (cd "$1" && xargs -0 rm -f -- <"$FROM_WORK.code") || return
    fi
    (cd -P "$JOB_FOLDER/code" && find . ! -type d -print0 >"$1.code" && cp -RPf . "$1")
}

# prepare_work_folder FOLDER: once, though the tasks of a script's own array share it, and start together.
prepare_work_folder() {
    until [ -e "$1.ready" ]; do
        if ln -sn "$ATTEMPT" "$1.lock" 2>/dev/null; then
            fill_work_folder "$1" && touch "$1.ready" || return
        elif [ ! -L "$1.lock" ]; then
            return 1
        elif is_running "$(readlink "$1.lock")"; then
            pause 1
        else
            rm -f "$1.lock"
        fi
    done
}
