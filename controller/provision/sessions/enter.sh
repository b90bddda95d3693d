# shellcheck shell=bash disable=SC2016
# enter PREPARE [COMMAND...], in a login shell whose profile has just printed to nowhere.
exec <&7 >&8 2>&9 7<&- 8>&- 9>&-
PATH=$PATH:$PROVISION_INHERITED_PATH
provision_prepare=$1
shift
# After ~/.bashrc, which may activate an environment of its own.
[ $# != 0 ] || exec bash --rcfile <(printf '%s\n' '[ ! -r ~/.bashrc ] || . ~/.bashrc' "$provision_prepare" \
    '[ -z "${PROVISION_ENTER-}" ] || exec "$PROVISION_ENTER"') -i
provision_enter() { eval "$provision_prepare"; }
provision_enter >&2 </dev/null
SHLVL=$((SHLVL + 1)) # exec takes it back, and at 0 a `bash -c` would read .bashrc as sshd's does
[ -z "${PROVISION_ENTER-}" ] || exec "$PROVISION_ENTER" "$@"
[ "$(type -t -- "$1")" != file ] || exec "$@"
"$@" # `module` is a function
