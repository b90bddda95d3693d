# shellcheck shell=sh
section root
root=$(expand_folder "$ROOT") || exit
printf '%s\n' "$root"
