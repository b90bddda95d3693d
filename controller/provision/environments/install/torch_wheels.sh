# shellcheck shell=bash
# Gives what torch.txt lists to `install`, which takes the arguments of `uv pip install`.
install_torch() {
    # PyTorch's index also holds old copies of common packages, so it serves torch's own dependencies only.
    local indexes=()
    if [ -n "$TORCH_INDEX" ]; then
        indexes=(--default-index "$TORCH_INDEX")
        # From that index alone: where it lacks the build, PyPI has one of the same version for another CUDA.
        grep '^torch' torch.txt >family.txt
        install "${indexes[@]}" --no-deps --requirements family.txt
        [ -z "$USE_PYPI" ] || indexes=(--index "$TORCH_INDEX")
    fi
    install "${indexes[@]}" --requirements torch.txt
}
