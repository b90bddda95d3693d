# shellcheck shell=sh
if have pbsnodes && have qsub && { [ -n "$IS_CHOSEN" ] || ! have sbatch; }; then (
    section pbs-server
    server=$(limited 30 qstat -Bf -w 2>&1) || { printf '%s\nqstat failed\n' "$server" && exit; }
    printf '%s\n' "$server"
    section pbs-user
    id -un && id -Gn
    section pbs-queues
    limited 30 qstat -Qf -w 2>/dev/null
    # A large site has thousands of nodes, so what says nothing of their kind is left out.
    section pbs-nodes
    limited 60 pbsnodes -av 2>/dev/null | GPU=$GPU_RESOURCE awk '/^[^ ]/ || $1 ~ /^(state|queue|sharing)$/ ||
        $1 == "resources_assigned." ENVIRON["GPU"] || $1 ~ /^resources_available\./ && $1 !~ /\.(arch|vnode|vmem|hpmem)$/'
) fi
