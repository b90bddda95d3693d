# shellcheck shell=sh disable=SC2016
# Becomes a shell on a running job's node: by ssh where the node takes that, or else as a task of the job.
if limited 20 ssh -nT -oBatchMode=yes -oConnectTimeout=10 -- "$HOST" true >/dev/null 2>&1; then
    printf %s "$READY"
    exec ssh -T -oBatchMode=yes -oConnectTimeout=15 -- "$HOST" 'sh -s'
fi
[ -n "$HAS_SLOTS" ] || fail "$HOST takes no ssh from here, and the job has no parallel environment to start a task in"
use_qsub
JOB_ID=$NUMBER SGE_TASK_ID=$INDEX exec qrsh -inherit -noshell "$HOST" /bin/sh -c 'printf %s "$0"; exec sh -s' "$READY"
