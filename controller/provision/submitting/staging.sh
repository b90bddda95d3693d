# shellcheck shell=bash
# Copies of data sets on the node's own disk, for as long as the job runs. Each node's has the same path.

scratch_folder() {
    local folder
    for folder in "$(expand_folder "$LOCAL_SCRATCH" 2>/dev/null)" "${SLURM_TMPDIR-}" "${TMPDIR-}" /tmp; do
        [ -n "$folder" ] && make_private "$folder" 2>/dev/null && [ -w "$folder" ] && echo "$folder" && return
    done
}

stage_data() {
    [ -n "$STAGED" ] || return 0
    local scratch earlier name source need_kib free_kib
    scratch=$(scratch_folder)
    for earlier in "$scratch"/provision-stage-*; do # what a killed job left
        [ ! -O "$earlier" ] || kill -0 "$(cat "$earlier/.owner")" || rm -rf "$earlier"
    done 2>/dev/null
    stage=$scratch/provision-stage-$PROVISION_JOB-${ATTEMPT##*-}
    { mkdir -m 700 "$stage" && echo $$ >"$stage/.owner"; } || { stage='' && return; }
    local mark=$ATTEMPT/staging-${SLURMD_NODENAME:-$(uname -n | cut -d . -f 1)}
    touch "$mark"
    eval "set -- $STAGED"
    while [ $# -gt 0 ]; do
        name=$1 source=$2
        shift 2
        echo "provision: staging $name to $scratch" >&2
        need_kib=$(du -skL "$source" | cut -f 1) free_kib=$(df -Pk "$stage" | awk 'NR == 2 { print $4 }')
        mkdir -p "$(dirname "$stage/$name")"
        if ((need_kib > free_kib * 9 / 10)) || ! cp -RL "$source" "$stage/$name"; then
            echo "provision: $name does not fit there, so it is read where it is" >&2
            chmod -R u+w "$stage/$name" 2>/dev/null
            rm -rf "${stage:?}/$name" && ln -s "$source" "$stage/$name"
        fi
        ln -sfn "$stage/$name" "$PROVISION_WORK/$name"
    done
    rm -f "$mark"
}

unstage_data() {
    [ -n "${stage-}" ] || return 0
    ((NODE_RANK)) || link_datasets "$PROVISION_WORK" "$STAGED"
    chmod -R u+w "$stage" && rm -rf "$stage"
}
