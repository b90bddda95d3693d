# shellcheck shell=sh
# shellcheck disable=SC2154  # the lines before this script set provision_caches
# Caches go under the root, unless the site or the user has chosen a place. What the home has already stays usable.
provision_adopt() {
    [ -d "$1" ] && mkdir -p "$2" 2>/dev/null || return 0
    find "$1/" -mindepth 1 -maxdepth 1 ! -name '.*' | while IFS= read -r provision_entry; do
        [ -e "$2/${provision_entry##*/}" ] || ln -sfn "$provision_entry" "$2/${provision_entry##*/}" || :
    done 2>/dev/null
}
provision_home=${XDG_CACHE_HOME:-$HOME/.cache}
if [ -z "${HF_HOME-}" ]; then
    export HF_HOME="$provision_caches/huggingface" HF_TOKEN_PATH="${HF_TOKEN_PATH:-$provision_home/huggingface/token}"
    provision_adopt "$provision_home/huggingface/hub" "$HF_HOME/hub"
    provision_adopt "$provision_home/huggingface/datasets" "$HF_HOME/datasets"
fi
if [ -z "${TORCH_HOME-}" ]; then
    export TORCH_HOME="$provision_caches/torch"
    provision_adopt "$provision_home/torch/hub/checkpoints" "$TORCH_HOME/hub/checkpoints"
    provision_adopt "$provision_home/torch/hub" "$TORCH_HOME/hub"
fi
export TRITON_CACHE_DIR="${TRITON_CACHE_DIR:-$provision_caches/triton}"
export TORCH_EXTENSIONS_DIR="${TORCH_EXTENSIONS_DIR:-$provision_caches/torch-extensions}"
unset provision_caches provision_home
unset -f provision_adopt
