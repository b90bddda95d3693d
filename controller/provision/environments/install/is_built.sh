# shellcheck shell=sh
# is_built FOLDER: with every file that it had, since a purge takes them one by one.
is_built() { [ -s "$1/.complete" ] && [ "$(count_files "$1")" = "$(cat "$1/.complete")" ]; }
