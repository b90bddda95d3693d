# shellcheck shell=sh
# Runs provision_main, then reports its status and its standard error on the same stream as its output.
printf '\n%s begin\n' "$MARKER"
{ provision_errors=$(
    {
        (provision_main)
        printf '\n%s status %s\n' "$MARKER" "$?"
    } 2>&1 >&3 3>&-
); } 3>&1
printf '%s\n%s end\n' "$provision_errors" "$MARKER"
