# shellcheck shell=bash
# Builds the conda environment TOOL.
works() { XDG_CONFIG_HOME=$TMPDIR XDG_DATA_HOME=$TMPDIR "$TOOL/bin/node" "$TOOL/share/code-server/out/node/entry.js" --version; }
[ ! -e "$TOOL/.complete" ] || ! works 2>/dev/null || exit 0
rm -rf "$TOOL"
trap '[ -e "$TOOL/.complete" ] || rm -rf "$TOOL"' EXIT
eval "set -- $SPECS"
conda_create "$TOOL" conda.txt --quiet --no-default-packages "$@" && works && touch "$TOOL/.complete"
