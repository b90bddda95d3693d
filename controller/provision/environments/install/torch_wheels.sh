# shellcheck shell=bash
# Gives what torch.txt lists to `install`, which takes the arguments of `uv pip install`.
# The index is no argument: it may hold a password, and `ps` shows those to everyone.
install_torch() {
    if [ -z "$TORCH_INDEX" ]; then
        install --requirements torch.txt
        return
    fi
    # From that index alone: where it lacks the build, PyPI has one of the same version for another CUDA.
    grep '^torch' torch.txt >family.txt
    UV_DEFAULT_INDEX=$TORCH_INDEX install --no-deps --requirements family.txt
    # PyTorch's index also holds old copies of common packages, so it serves torch's own dependencies only.
    if [ -n "$USE_PYPI" ]; then
        UV_INDEX=${TORCH_INDEX// /%20} install --requirements torch.txt
    else
        UV_DEFAULT_INDEX=$TORCH_INDEX install --requirements torch.txt
    fi
}
