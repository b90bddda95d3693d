# shellcheck shell=sh
# shellcheck disable=SC2154  # the site's script sets $root
section rules
cat "$root/slurm-rules.json" 2>/dev/null

# A driver cannot change without slurmd starting again, so that time tells when to probe afresh.
for key in "$root"/tickets/probe-*; do
    probe=$(readlink "$key") || continue
    # By a pattern, so that NFS does not remember it as missing.
    node=$(sed -n 's/^slurm_node=//p' "$(latest_attempt "$root/jobs/$probe")"/nod[e] 2>/dev/null)
    section "slurmd $probe"
    [ -z "$node" ] || limited 20 scontrol -o show node "$node" 2>/dev/null | sed -n 's/.*SlurmdStartTime=\([0-9]*\) .*/\1/p'
done
