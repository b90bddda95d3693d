# shellcheck shell=bash
# Builds VERSION from the lists in this job's folder. If it fails, nothing of the version is left.
[ ! -e "$VERSION/installed.json" ] || exit 0
rm -rf "$VERSION"
[ -z "$FRESH_CACHE" ] || { rm -rf "$CACHE/uv" "$CACHE/conda" && mkdir "$CACHE/conda"; }
make_private "$VERSION" || exit
trap '[ -e "$VERSION/record.json" ] || [ -e "$VERSION/installed.json" ] ||
    { rm -rf "$VERSION" "$TMPDIR"; rmdir "${VERSION%/*}" "${VERSION%/*/*}" 2>/dev/null; }' EXIT

try_install() { "${UV:-$PREFIX/bin/uv}" pip install --python "$PREFIX/bin/python" "$@"; }

# Old packages, Visdom among them, are built with pkg_resources, which setuptools has dropped.
install() {
    try_install "$@" 2>&1 | tee "$TMPDIR/said"
    [ "${PIPESTATUS[0]}" != 0 ] || return 0
    grep -q "No module named 'pkg_resources'" "$TMPDIR/said" || exit 1
    try_install --build-constraints <(echo 'setuptools<81') "$@" || exit
}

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
        fail "a conda package brought a torch of its own: list it for pip instead"
    PATH=$PATH:$PREFIX/bin # for git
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
    # PyTorch's index also holds old copies of common packages, so it serves torch's own dependencies only.
    indexes=()
    if [ -n "$TORCH_INDEX" ]; then
        indexes=(--default-index "$TORCH_INDEX")
        # From that index alone: where it lacks the build, PyPI has one of the same version for another CUDA.
        grep '^torch' torch.txt >family.txt
        install "${indexes[@]}" --no-deps --requirements family.txt
        [ -z "$USE_PYPI" ] || indexes=(--index "$TORCH_INDEX")
    fi
    install "${indexes[@]}" --requirements torch.txt
fi

"${UV:-$PREFIX/bin/uv}" pip list --quiet --python "$PREFIX/bin/python" --format freeze |
    grep -E '^torch(vision|audio)?==' | cat - constraints.txt >"$VERSION/constraints.txt"
if [ -f requirements.txt ]; then
    stage requirements "installing the requirements"
    cp "$VERSION/constraints.txt" constraints.txt
    install --constraints constraints.txt --requirements requirements.txt
fi

echo "$AGENT" >"$("$PREFIX/bin/python" -Ic 'import sysconfig; print(sysconfig.get_paths()["purelib"])')/provision_agent.pth"

if [ -n "$TOOLKIT_SPECS" ]; then
    stage toolkit "installing the CUDA toolkit"
    eval "set -- $TOOLKIT_SPECS"
    conda_create "$VERSION/cuda" toolkit.txt --quiet --no-default-packages "$@" || exit
fi

if [ -n "$HAS_POST_INSTALL" ]; then
    stage import "checking that torch loads"
    examine "$TMPDIR/installed.json"
    mv "$TMPDIR/installed.json" "$VERSION/installed.json"
else
    seal
fi
