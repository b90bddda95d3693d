# shellcheck shell=bash
# Builds VERSION from the lists in this job's folder. If it fails, no half of a step is left.
try_install() { "${UV:-$PREFIX/bin/uv}" pip install --python "$PREFIX/bin/python" "$@"; }

# Old packages, Visdom among them, are built with pkg_resources, which setuptools has dropped.
install() {
    try_install "$@" 2>&1 | tee "$TMPDIR/said"
    [ "${PIPESTATUS[0]}" != 0 ] || return 0
    grep -q "No module named 'pkg_resources'" "$TMPDIR/said" || exit 1
    try_install --build-constraints <(echo 'setuptools<81') "$@" || exit
}

# shellcheck disable=SC2120  # it sets its own arguments
make_python() {
    if [ -n "$UV" ]; then
        stage python "making a virtualenv on $(command -v python3)"
        "$UV" venv --no-project --python "$(command -v python3)" ${SITE_PACKAGES:+--system-site-packages} "$PREFIX" || exit
    else
        if [ -n "$TORCH_FROM_CONDA" ]; then
            stage torch "installing Python and torch with conda"
        else
            stage python "installing Python with conda"
        fi
        eval "set -- $CONDA_SPECS"
        # A login node has no GPU, so conda has to be told which CUDA the compute nodes run.
        CONDA_OVERRIDE_CUDA=$CONDA_CUDA conda_create "$PREFIX" conda.txt --quiet --no-default-packages "$@" || exit
        [ -n "$TORCH_FROM_CONDA" ] || ! compgen -G "$PREFIX/conda-meta/pytorch-[0-9]*" >/dev/null ||
            fail "a conda package brought a torch of its own: list it for pip, under its name on PyPI"
        PATH=$PATH:$PREFIX/bin # for git
    fi
}

# It fails if anybody has changed BASE since it was built.
copy_base() {
    stage copy "copying the version in use"
    [ ${#BASE} = ${#PREFIX} ] || fail "the two versions' paths differ in length"
    "$BASE/bin/python" -IB examine.py files | grep -qF "\"$BASE_DIGEST\"" &
    local dropped=() checking=$!
    eval "dropped=($DROPPED)"
    "$BASE/bin/python" -IBS relocate.py "$BASE" "$PREFIX" && wait $checking || exit
    [ ${#dropped[@]} = 0 ] || "$PREFIX/bin/uv" pip uninstall --python "$PREFIX/bin/python" "${dropped[@]}" || exit
    rm -rf "$PREFIX"/lib/python3.*/site-packages/provision-code
}

# The index is not asked again what it told the prefetch minutes ago.
install_prefetched() {
    local job
    job=$(readlink "$PREFETCH/job") && cmp -s torch.txt "${job%/*}/torch.txt" &&
        [ -n "$(find "$job/exit" -mmin -10 2>/dev/null)" ] &&
        (UV_OFFLINE=1 install_torch) >"$TMPDIR/prefetched" 2>&1 && cat "$TMPDIR/prefetched"
}

add_packages() {
    if [ -f locked.txt ]; then
        stage requirements "installing the locked packages"
        install --no-deps --requirements locked.txt # first, so that torch changes only what it has to
    fi
    if [ -f carried.txt ]; then
        stage requirements "installing the uploaded packages"
        wheels=() archives=()
        while IFS= read -r file; do
            case $file in *.whl) wheels+=("$file") ;; *) archives+=("$file") ;; esac
        done <carried.txt
        install --offline --no-index --no-deps "${wheels[@]}"
        [ ${#archives[@]} = 0 ] || install --offline --no-index --no-deps --no-build-isolation "${archives[@]}"
    elif [ -f torch.txt ]; then
        stage torch "downloading and installing torch"
        install_prefetched || install_torch
    fi

    "${UV:-$PREFIX/bin/uv}" pip list --quiet --python "$PREFIX/bin/python" --format freeze |
        grep -E "^$HELD==" | cat - constraints.txt >"$VERSION/constraints.txt"
    if [ -f requirements.txt ]; then
        stage requirements "installing the requirements"
        cp "$VERSION/constraints.txt" constraints.txt
        excludes=()
        [ ! -f excludes.txt ] || excludes=(--excludes excludes.txt)
        install --constraints constraints.txt "${excludes[@]}" --requirements requirements.txt
    fi

    echo "$AGENT" >"$("$PREFIX/bin/python" -Ic 'import sysconfig; print(sysconfig.get_paths()["purelib"])')/provision_agent.pth"
}

if [ ! -e "$VERSION/installed.json" ]; then
    rm -rf "$VERSION"
    [ -z "$FRESH_CACHE" ] || { rm -rf "$CACHE/conda" && mkdir "$CACHE/conda"; }
    [ "$FRESH_CACHE" != all ] || { await_prefetch && rm -rf "$CACHE/uv"; }
    make_private "$VERSION" || exit
    trap '[ -e "$VERSION/record.json" ] || [ -e "$VERSION/installed.json" ] ||
        { rm -rf "$VERSION" "$TMPDIR"; rmdir "${VERSION%/*}" "${VERSION%/*/*}" 2>/dev/null; }' EXIT
    if [ -n "$BASE" ]; then copy_base; else make_python; fi
    # shellcheck disable=SC2034  # seal.sh reads it
    is_copy=$BASE
    await_prefetch
    rm -rf "$UV_CACHE_DIR"/.tmp* # downloads that were cut off
    keep_uv "${UV:-$PREFIX/bin/uv}" && UV=$CACHES_UV || exit
    add_packages
    [ -n "$BASE" ] || "$PREFIX/bin/python" -IS reuse_bytecode.py "$PREFIX" "$ROOT"/envs/*/versions/*/env
    provision_add_startup "$PREFIX" startup.py
    if [ -n "$HAS_POST_INSTALL$AWAITS_COMPILER" ]; then
        stage import "checking that torch loads"
        examine "$TMPDIR/installed.json"
    elif [ -n "$BUILDS" ]; then
        "$PREFIX/bin/python" -I examine.py files as-it-is >"$TMPDIR/installed.json" || exit
    fi
    [ ! -e "$TMPDIR/installed.json" ] || mv "$TMPDIR/installed.json" "$VERSION/installed.json"
fi
if [ -n "$TOOLKIT_SPECS" ] && [ ! -e "$VERSION/cuda/.complete" ]; then
    stage toolkit "installing the compilers"
    eval "set -- $TOOLKIT_SPECS"
    rm -rf "$VERSION/cuda"
    conda_create "$VERSION/cuda" toolkit.txt --quiet --no-default-packages "$@" && touch "$VERSION/cuda/.complete" || exit
fi
each_build add_build_tools
[ -z "$AWAITS_COMPILER" ] || exit 0
each_build build_wheel
each_build install_wheel
each_build add_its_needs
[ -n "$HAS_POST_INSTALL" ] || seal
