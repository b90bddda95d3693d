# shellcheck shell=bash
# How conda, uv and pip are set, in every job that runs them.
trust_site_certificates
export XDG_CACHE_HOME=$CACHE/other CONDA_PKGS_DIRS=$CACHE/conda UV_CACHE_DIR=$CACHE/uv PIP_CACHE_DIR=$CACHE/pip
export CONDA_REGISTER_ENVS=false CONDA_NUMBER_CHANNEL_NOTICES=0 CONDA_NOTIFY_OUTDATED_CONDA=false
export UV_PYTHON_DOWNLOADS=never UV_HTTP_TIMEOUT=300 UV_NO_PROGRESS=1 NO_COLOR=1 PYTHONNOUSERSITE=1
# Login nodes limit each user's threads.
export UV_CONCURRENT_INSTALLS=4 UV_CONCURRENT_BUILDS=2 RAYON_NUM_THREADS=4 OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
[ -z "$PYPI" ] || export UV_DEFAULT_INDEX=$PYPI PIP_INDEX_URL=$PYPI
# `ps` shows everyone a command's arguments, so a channel with a password or a token goes by its last name.
case ${CHANNEL%/} in *://*@*/* | *://*/t/*/*)
    CHANNEL=${CHANNEL%/}
    export CONDA_CHANNEL_ALIAS=${CHANNEL%/*} MAMBA_CHANNEL_ALIAS=${CHANNEL%/*}
    CHANNEL=${CHANNEL##*/}
    ;;
esac
unset UV_TORCH_BACKEND UV_PYTHON PYTHONDONTWRITEBYTECODE PIP_USER VIRTUAL_ENV
# shellcheck disable=SC2034  # for the scripts after this one
PREFETCH=$CACHE/other/prefetch

# Releases of uv do not share what they cache, so the first to fill the cache stays in it, for every later install.
CACHES_UV=$UV_CACHE_DIR/uv-$(uname -m)
keep_uv() {
    [ ! -x "$CACHES_UV" ] || return 0
    "$1" --version >/dev/null && make_private "$UV_CACHE_DIR" && cp "$1" "$TMPDIR/uv.part" && mv "$TMPDIR/uv.part" "$CACHES_UV"
}
