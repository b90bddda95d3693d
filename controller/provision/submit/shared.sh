# shellcheck shell=sh
# What a job is given of the project's FOLDER.
section shared
head -n 1000 "$LIST" 2>/dev/null | while IFS= read -r name; do
    [ ! -e "$FOLDER/$name" ] || printf '%s\n' "$name"
done
