# shellcheck shell=sh
cd "$FOLDER" || exit
eval "set -- $NAMES"
for name; do
    [ -f "$name" ] || continue
    section "file $name"
    cat "$name" && printf . # so that its last line ends as it did
done
cd -P code 2>/dev/null || exit 0
section manifest
cat ../manifest.json 2>/dev/null
section count
count_snapshot "${PWD%/*}"
