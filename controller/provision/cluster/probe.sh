# shellcheck shell=sh
# The memory of each GPU that this job sees, and the MIG slices among them.
{
    limited 10 nvidia-smi --query-gpu=memory.total --format=csv,noheader,nounits | sed 's/^/memory=/'
    limited 10 nvidia-smi -L | grep ' MIG '
} >"$PROVISION_RESULT" 2>/dev/null
exit 0
