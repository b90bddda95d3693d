# shellcheck shell=sh
# The login shell's environment, after the playbook's SETUP lines if they work here.
section setup
if ! load_login_environment "$SETUP" 2>&1; then
    echo setup failed
    load_login_environment 2>/dev/null
fi
