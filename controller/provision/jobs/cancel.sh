# shellcheck shell=sh
make_private "$FOLDER" && date +%s >"$FOLDER/cancelled"
marked=$?
[ "$THEN" != true ] || exit $marked
(eval "$THEN") || { rm -f "$FOLDER/cancelled" && exit 1; }
