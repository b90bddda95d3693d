# shellcheck shell=bash
[ ! -e "$OURS/.complete" ] || ! APPTAINER_CONFIGDIR=$OURS/config "$OURS/bin/apptainer" --version || exit 0
rm -rf "$OURS"
trap '[ -e "$OURS/.complete" ] || rm -rf "$OURS"' EXIT
eval "set -- $SPECS"
conda_create "$OURS" conda.txt --quiet --no-default-packages "$@" && touch "$OURS/.complete"
