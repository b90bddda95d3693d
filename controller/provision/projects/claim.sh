# shellcheck shell=sh
# On a line of its own, even after one that a full disk tore.
make_private "$FOLDER" && printf '\n%s' "$LINE" | cat >>"$FOLDER/.claims" || exit
