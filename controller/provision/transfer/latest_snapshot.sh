# shellcheck shell=sh
# The latest snapshot's manifest, and how many of its files a purge has spared.
latest=$(cat "$STORE/latest" 2>/dev/null) || exit 0
section manifest
cat "$STORE/$latest/manifest.json" 2>/dev/null
section count
count_snapshot "$STORE/$latest"
