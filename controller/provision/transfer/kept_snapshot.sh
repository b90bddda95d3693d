# shellcheck shell=sh
cd -P "$LINK" && cd .. || exit
section archive
tar -czf - manifest.json files | head -c "$LIMIT" | base64
