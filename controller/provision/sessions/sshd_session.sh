# shellcheck shell=bash
# session PID: what sshd runs for each terminal, command and sftp client. sshd drops the job's variables, so they
# are read back from the process PID. None is written to a disk, since some are secrets.

# provision_inherit PID all|missing
provision_inherit() {
    local provision_pair provision_name
    while IFS= read -rd '' provision_pair; do
        provision_name=${provision_pair%%=*}
        case $provision_name in
        SSH_* | PROVISION_SSH_* | TERM | SHLVL | SHELLOPTS | BASHOPTS | _) ;;
        BASH_FUNC_*) # such as `module`
            provision_name=${provision_name#BASH_FUNC_} provision_name=${provision_name%%[%(]*}
            eval "$provision_name ${provision_pair#*=}" && export -f "${provision_name?}"
            ;;
        [!A-Za-z_]* | *[!A-Za-z0-9_]*) ;;
        *) [[ $2 == missing && -n ${!provision_name+set} ]] || export "${provision_pair?}" ;;
        esac
    done <"/proc/$1/environ"
}
provision_inherit "$1" all || exit
provision_start=$PWD provision_attempt=${PROVISION_SPOOL%/*}
# What holds an allocation has the secrets that it was submitted with.
if [ -r "$provision_attempt/holder" ]; then provision_inherit "$(<"$provision_attempt/holder")" missing 2>/dev/null; fi
cd "$provision_start" || exit
export SHELL=$provision_attempt/job-shell SHLVL=2
[ -z "${PROVISION_DEFERRED_ENTER-}" ] || export PROVISION_ENTER=$PROVISION_DEFERRED_ENTER
provision_command=${SSH_ORIGINAL_COMMAND-}
unset SSH_ORIGINAL_COMMAND PROVISION_DEFERRED_ENTER

if [ "${provision_command% }" = provision-sftp ]; then
    for server in /usr/{lib,libexec,lib64}/{openssh/,ssh/,misc/,}sftp-server; do
        [ ! -x "$server" ] || exec "$server"
    done
    echo "this node has no sftp-server program" >&2
    exit 127
fi
exec "$SHELL" ${provision_command:+-c "$provision_command"}
