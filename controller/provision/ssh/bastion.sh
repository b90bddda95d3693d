# shellcheck shell=sh
# Turns this shell into COMMAND, or into a pipe to HOST:PORT made with whatever the bastion has.
echo provision-through
[ -n "$RELAY" ] || eval "exec $COMMAND"
if command -v bash >/dev/null 2>&1; then
    # A background command gets no input unless it is named. Either direction's end ends the other.
    unset BASH_ENV # nothing may be printed from here on
    exec bash --norc -c 'exec 3<>"/dev/tcp/$0/$1" 4<&0 || exit
        { cat <&4 >&3; kill $$; } >/dev/null 2>&1 &
        exec cat <&3' "$HOST" "$PORT"
fi
exec nc "$HOST" "$PORT"
