# shellcheck shell=sh disable=SC1091,SC2154

# provision_gpu_field FIELD: of the first GPU that this process was given.
provision_gpu_field() {
    provision_gpu=${CUDA_VISIBLE_DEVICES:-0}
    provision_gpu=${provision_gpu%%,*}
    # nvidia-smi takes no slice of a card, but lists it under that card.
    case $provision_gpu in MIG-*)
        provision_gpu=$(nvidia-smi -L 2>/dev/null |
            awk -v slice="$provision_gpu" '/^GPU / { card = $2 + 0 } index($0, slice) { print card; exit }')
        ;;
    esac
    # Under cgroups a scheduler hides the other GPUs, so an index may be out of range; then the first is ours.
    for provision_gpu in "${provision_gpu:-0}" 0; do
        provision_seen=$(nvidia-smi --query-gpu="$1" --format=csv,noheader -i "$provision_gpu" 2>/dev/null) || continue
        echo "$provision_seen"
        return
    done
}

provision_version_for_gpu() {
    for provision_field in name compute_cap; do
        provision_seen=$(provision_gpu_field $provision_field) && [ -n "$provision_seen" ] || continue
        printf '%s\n' "$provision_by_gpu" | awk -v seen="$provision_seen" '
            { name = $0; sub(/^[^ ]+ [^ ]+ /, "", name) }
            seen == name || seen "" == $2 "" { print $1; found = 1; exit }
            END { exit !found }' && return
    done
}

provision_startup=$provision_agent/provision_agent/startup
if [ -n "$provision_existing" ]; then
    provision_prefix=$provision_existing
    export PYTHONPATH="$provision_agent:$provision_startup${PYTHONPATH:+:$PYTHONPATH}"
else
    provision_version=${PROVISION_ENV_VERSION-}
    [ -n "$provision_default" ] || provision_by_gpu=$(cat "$provision_env/by-gpu")
    if [ -z "$provision_version" ] && [ "$(printf %s "$provision_by_gpu" | cut -d ' ' -f 1 | sort -u | wc -l)" -gt 1 ]; then
        provision_version=$(provision_version_for_gpu) || :
    fi
    provision_version=${provision_version:-$provision_default}
    # The version's own path, not the link: a running job keeps its version when the link moves.
    provision_prefix=$provision_env/${provision_version:+versions/$provision_version/env}
    [ -n "$provision_version" ] || provision_prefix=$provision_env/$(readlink "$provision_env/current")
    provision_drop_cuda_toolkits
    provision_add_startup "$provision_prefix" "$provision_startup/sitecustomize.py"
    [ -n "$provision_site_packages" ] || export PYTHONNOUSERSITE=1
    # So that `provision clean` spares it while this job runs.
    provision_job=$(echo "$provision_job_variables" | xargs -n 1 printenv | grep . | head -n 1) || :
    [ -z "$provision_job" ] || touch "${provision_prefix%/env}/used-by-$provision_job" 2>/dev/null || :
fi
if [ ! -x "$provision_prefix/bin/python" ]; then
    echo "provision: $provision_prefix is missing or damaged; run provision again" >&2
    return 1
fi

provision_conda=$(sed -n 's/.*"conda_base": "\([^"]*\)".*/\1/p' "${provision_prefix%/env}/record.json" 2>/dev/null) || :
if [ -d "$provision_prefix/conda-meta" ] && [ -r "$provision_conda/etc/profile.d/conda.sh" ]; then
    . "$provision_conda/etc/profile.d/conda.sh" && CONDA_ENV_PROMPT="(${provision_env##*/}) " conda activate "$provision_prefix" || :
elif [ -r "$provision_prefix/pyvenv.cfg" ] && [ -r "$provision_prefix/bin/activate" ]; then
    . "$provision_prefix/bin/activate"
fi
case $PATH in "$provision_prefix/bin":*) ;; *) export PATH="$provision_prefix/bin:$PATH" ;; esac
if grep -qsE '"(pip|locked|local)": \[[^]]' "${provision_prefix%/env}/record.json" && [ -x "$provision_startup/bin/uv" ]; then
    export PATH="$provision_startup/bin:$PATH" PROVISION_ENV_PREFIX="$provision_prefix"
    # A script may put its own uv first on PATH.
    eval "uv() { '$provision_startup/bin/uv' \"\$@\"; }"
fi
