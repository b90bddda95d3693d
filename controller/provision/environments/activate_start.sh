# shellcheck shell=sh
# shellcheck disable=SC2034  # activate_end.sh reads it
# Modules' and conda's own scripts do not survive `set -u`.
provision_options=$-
set +u
if ! command -v module >/dev/null 2>&1; then
    for provision_file in /etc/profile.d/modules.sh /etc/profile.d/lmod.sh /etc/profile.d/z00_lmod.sh; do
        # shellcheck source=/dev/null
        if [ -r "$provision_file" ]; then . "$provision_file" && break; fi
    done
fi
