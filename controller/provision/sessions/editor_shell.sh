#!/bin/bash
# $SHELL in an editor: bash, with the job's variables put back after ~/.bashrc, which may activate another
# environment. It is never a login shell: the profile has run already, and would reset PATH.
# shellcheck disable=SC2016
rcfile=~/.bashrc
if [ -n "${PROVISION_DATA_HOME+set}" ]; then # code-server's own are under the root
    export XDG_DATA_HOME=$PROVISION_DATA_HOME XDG_CACHE_HOME=${PROVISION_CACHE_HOME-}
    [ -n "$XDG_CACHE_HOME" ] || unset XDG_CACHE_HOME
    [ -n "$XDG_DATA_HOME" ] || unset XDG_DATA_HOME
    unset PROVISION_DATA_HOME PROVISION_CACHE_HOME
fi
[ -z "${PROVISION_ENTER-}" ] || [ -n "${PROVISION_IN_IMAGE-}" ] || exec "$PROVISION_ENTER" bash "$0" "$@"
unset VSCODE_SHELL_LOGIN
while :; do
    case ${1-} in
    --init-file | --rcfile) rcfile=${2-} && shift ;;
    -i | -l | -il | -li | --login) ;;
    -ic | -lc | -ilc | -lic) set -- "$1" -c "${@:2}" ;;
    *) break ;;
    esac
    shift
done
SHLVL=$((SHLVL + 1)) # exec takes it back, and at 0 a `bash -c` would read .bashrc as sshd's does
[ $# = 0 ] && [ -t 0 ] || exec bash "$@"
[ -z "${PROVISION_IN_IMAGE-}" ] || exec bash --norc -i # the home's rc files are the host's
exec bash --rcfile <(
    printf 'provision_rcfile=%q\n' "$rcfile"
    printf '%s\n' 'provision_saved=$(unset PS1 PROMPT_COMMAND; export -p)' \
        '[ ! -r "$provision_rcfile" ] || . "$provision_rcfile"' \
        'provision_path=$PATH; eval "$provision_saved" 2>/dev/null' \
        '[ "$PATH" = "$provision_path" ] || PATH=$PATH:$provision_path' \
        'cd "$PWD"; unset provision_rcfile provision_saved provision_path'
) -i
