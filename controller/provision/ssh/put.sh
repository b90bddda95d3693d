# shellcheck shell=sh
# Unpacks the archive on standard input as FOLDER, in place of any folder of that name.
staging=$FOLDER.part-$MARKER
trap 'rm -rf "$staging" "$staging.old"' EXIT
make_private "$staging" || exit
(cd "$staging" && tar -xzmf -) || exit
[ ! -e "$FOLDER" ] || mv "$FOLDER" "$staging.old"
mv "$staging" "$FOLDER" || exit
# If another run put the same folder there first, ours has landed inside it.
rm -rf "${FOLDER:?}/${staging##*/}"
