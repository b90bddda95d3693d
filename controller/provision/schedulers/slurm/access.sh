# shellcheck shell=sh
# Which accounts and QoS each partition admits; then ACCOUNT or the user's default, those above it, and its QoS.
use_slurm
section partitions
listed=$(limited 30 scontrol -o show partition 2>/dev/null)
printf '%s\n' "$listed"
printf '%s\n' "$listed" | tr ' ' '\n' | grep -E '^(Allow|Deny)(Accounts|Qos)=' | grep -qv '=ALL$' || exit 0
ask() { limited 10 sacctmgr -nP show "$@" 2>/dev/null | grep . | sort -u; }
account=${ACCOUNT:-$(ask user "$(id -un)" format=defaultaccount | head -n 1)}
[ -n "$account" ] || exit 0
section qos
ask associations user="$(id -un)" account="$account" format=qos
section accounts
for _ in 1 2 3 4 5 6; do
    echo "$account"
    account=$(ask associations account="$account" format=parentname | head -n 1)
    [ -n "$account" ] || break
done
