# shellcheck shell=sh
# Clones SOURCE beside FOLDER and then moves it into place, so that a cut link leaves no half clone.
folder=$(expand_folder "$FOLDER") || exit
[ -z "$(ls -A "$folder" 2>/dev/null)" ] || fail "fatal: it is there already, and is not a clone"
export PATH="$PATH:$PREFIX/bin" GIT_TERMINAL_PROMPT=0 GIT_SSH_COMMAND="${GIT_SSH_COMMAND:-ssh -o BatchMode=yes}"
staging=$folder.part-$MARKER
trap 'rm -rf "$staging"' EXIT
make_private "${folder%/*}" || exit
limited 1700 git clone --quiet ${BRANCH:+"--branch=$BRANCH"} -- "$SOURCE" "$staging" || exit
(cd "$staging" && git remote set-url origin "$URL") || exit
rmdir "$folder" 2>/dev/null
mv "$staging" "$folder" || exit
[ "$SOURCE" = "$URL" ] || rm -rf "${SOURCE%/*}" # the bundle that was carried here
