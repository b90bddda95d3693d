# shellcheck shell=bash disable=SC2154
# What qsub is given. It keeps a copy, so all that can change while the job waits is in run.sh.
[ -n "$provision_is_login" ] || shopt -q login_shell || exec bash -l "$0"
exec >>"$provision_folder/output.log" 2>&1
cd "$provision_start_in" || exit
[ ! -e "$provision_folder/secrets" ] || export "PROVISION_SECRETS=$(<"$provision_folder/secrets")"
exec bash "$provision_folder/run.sh"
