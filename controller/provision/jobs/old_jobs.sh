# shellcheck shell=sh
# Marks the jobs in FOLDERS. One that has been removed, or a full disk, is no matter.
eval "set -- $FOLDERS"
for folder; do true >"$folder/old"; done 2>/dev/null
