# shellcheck shell=sh
printf %s "$READY"
[ "$(uname -n)" != "$HOST" ] || exec sh -s
exec ssh -T -oBatchMode=yes -oConnectTimeout=15 -- "$HOST" 'sh -s'
