# shellcheck shell=sh
# shellcheck disable=SC2154  # the lines before this script, and Visdom's address, set provision_*
# What a program finds in its environment, besides its packages.

# A node with no internet must say so at once: the libraries would retry for minutes.
provision_is_offline() {
    [ "$provision_internet" = ask ] || { [ "$provision_internet" = no ]; return; }
    provision_hub=${HF_ENDPOINT:-https://huggingface.co}
    if command -v curl >/dev/null 2>&1; then
        ! curl -ksI --connect-timeout 3 --max-time 8 -o /dev/null -- "$provision_hub"
    elif command -v wget >/dev/null 2>&1; then
        wget -q --spider --tries=1 --timeout=4 -- "$provision_hub"
        [ $? = 4 ]
    else
        return 1
    fi
}

if provision_is_offline; then
    export HF_HUB_OFFLINE="${HF_HUB_OFFLINE:-1}" WANDB_MODE="${WANDB_MODE:-offline}"
    export TRANSFORMERS_OFFLINE="${TRANSFORMERS_OFFLINE:-$HF_HUB_OFFLINE}"
    export HF_DATASETS_OFFLINE="${HF_DATASETS_OFFLINE:-$HF_HUB_OFFLINE}"
fi
if [ -r "$provision_root/services/visdom/address" ]; then
    # shellcheck source=/dev/null
    . "$provision_root/services/visdom/address"
    # shellcheck disable=SC2116  # zsh does not split a variable
    for provision_host in $(echo "$provision_hosts"); do
        $(command -v timeout >/dev/null && echo timeout 2) bash -c ": </dev/tcp/$provision_host/$provision_port" 2>/dev/null || continue
        export VISDOM_SERVER="http://$provision_host" VISDOM_PORT="$provision_port" VISDOM_BASE_URL="${provision_base:-/}"
        export VISDOM_URL="$VISDOM_SERVER:$VISDOM_PORT$provision_base"
        break
    done
fi
unset provision_root provision_internet provision_hub provision_hosts provision_host provision_port provision_base
unset -f provision_is_offline
