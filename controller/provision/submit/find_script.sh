# shellcheck shell=sh
path=$(expand_folder "$SCRIPT") || exit
cd && [ -f "$path" ] || exit 0
section folder
cd "$(dirname -- "$path")" && pwd
section content
head -c "$LIMIT" "./${path##*/}" | base64
