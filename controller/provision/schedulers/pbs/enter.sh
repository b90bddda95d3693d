# shellcheck shell=sh
# Becomes a shell on a running job's node. PBS has no way in of its own, but pbs_attach makes the shell part of the job.
printf %s "$READY"
exec ssh -T -oBatchMode=yes -oConnectTimeout=15 -- "$HOST" "$COMMAND"
