# shellcheck shell=bash
# The start of every install job: takes the root's lock, and keeps temporary files on the root's volume.

# The lock is the highest-numbered link, and is held while the job that it points to runs. Taking it means
# making the next link, which only one job can do, so a dead holder needs no clearing away.
take_lock() {
    local latest said=
    make_private "$ROOT/jobs/locks" || exit
    while :; do
        latest=$(cd "$ROOT/jobs/locks" && printf '%s\n' * | grep -E '^[0-9]+$' | sort -n | tail -n 1)
        holder=$(readlink "$ROOT/jobs/locks/${latest:-0}")
        if [ -n "$holder" ] && is_running "$holder"; then
            [ -n "$said" ] || echo "${said:=waiting for another install to finish}"
            sleep 1
        elif ln -sn "$ATTEMPT" "$ROOT/jobs/locks/$((latest + 1))"; then
            # What a killed holder left running takes a second to be stopped.
            [ -z "$holder" ] || [ -e "$holder/exit" ] || sleep 2
            return
        else
            [ -L "$ROOT/jobs/locks/$((latest + 1))" ] || exit 1
        fi
    done
}

# Tells the laptop how far the job got, should it fail.
stage() {
    echo "stage=$1" >"$PROVISION_RESULT"
    echo "$2"
}

# The one job that writes to the cache without the lock. Its progress is shown as this job's.
await_prefetch() {
    local job line said=
    job=$(readlink "$PREFETCH/job") || return 0
    while is_running "$job"; do
        line=$(grep '^ *Download' "${job%/*}/output.log" | tail -n 1)
        [ "$line" = "$said" ] || printf '%s\n' "$line"
        said=$line
        sleep 0.2
    done
}

# conda writes to ~/.conda whatever it is told. The user's proxies and mirrors in ~/.condarc still apply.
outside_home() {
    local settings=${CONDARC:-$HOME/.condarc}
    [ -e "$settings" ] || settings= # micromamba stops at a file that is named but absent
    # It and its installer also compile all Python files, with a process for each of a login node's cores, and have
    # no setting against that. So they get an empty compileall, and Python compiles what is used, as with uv.
    mkdir -p "$TMPDIR/no-compile" && : >"$TMPDIR/no-compile/compileall.py" || return
    env -u CONDARC ${settings:+"CONDARC=$settings"} NETRC="${NETRC:-$HOME/.netrc}" HOME="$TMPDIR" \
        PYTHONPATH="$TMPDIR/no-compile" "$@"
}

# conda_create PREFIX LIST_FILE SPEC...: from the carried packages in LIST_FILE, if there is one.
conda_create() {
    local prefix=$1 list=$2
    shift 2
    [ ! -f "$list" ] || set -- --offline --file "$list"
    # conda takes a package that it was stopped in the middle of unpacking for a whole one.
    local packages=$CACHE/conda began=$CACHE/conda/.unfinished
    [ ! -e "$began" ] || find "$packages" -mindepth 1 -maxdepth 1 -type d -name '*-*-*' -newer "$began" -exec rm -rf {} +
    touch "$began" &&
        outside_home "${CONDA_COMMAND[@]}" create --yes --prefix "$prefix" --override-channels --channel "$CHANNEL" "$@" &&
        rm -f "$began"
}

take_lock
export TMPDIR=$CACHE/tmp
rm -rf "$TMPDIR"
make_private "$TMPDIR" "$CACHE/conda" || exit
eval "CONDA_COMMAND=(${CONDA-})"
