# shellcheck shell=bash
# Becomes an sshd for one connection, on standard input and output, as this user and inside the job.
# Its keys and scripts come in PROVISION_SSH_* variables, which other users cannot list.
private=$(mktemp -d /tmp/provision-XXXXXX) || exit
trap 'rm -rf "$private"' EXIT
(
    umask 077
    printf '%s\n' "$PROVISION_SSH_HOST_KEY" >"$private/host_key"
    printf '%s\n' "$PROVISION_SSH_SESSION" >"$private/session"
    # sshd starts everything by the login shell, whose rc files may print into an sftp stream. This hides them.
    printf 'environment="HOME=%s",environment="SHLVL=1" %s\n' "$private" "$PROVISION_SSH_USER_KEY" >"$private/authorized_keys"
    cat >"$private/config" <<END
HostKey $private/host_key
AuthorizedKeysFile $private/authorized_keys
AuthenticationMethods publickey
PasswordAuthentication no
ChallengeResponseAuthentication no
UsePAM no
UseDNS no
StrictModes no
PermitUserEnvironment yes
PermitUserRC no
PrintMotd no
PrintLastLog no
LogLevel ERROR
Subsystem sftp provision-sftp
ForceCommand $BASH $private/session $$
END
) || exit
# Not by exec: sessions read the job's variables from this process, and sshd overwrites its own.
"$PROVISION_SSH_SERVER" -i -e -f "$private/config"
