# shellcheck shell=sh
# Prints what each spool file holds beyond its cursor, up to BUDGET bytes in all.
section clock
date +%s
cd "$ROOT/jobs" 2>/dev/null || exit 0
section settled
find . -path './*/attempt-*/spool/*.jsonl' -mmin +2 | cut -c 3-

{
    printf '%s' "$CURSORS"
    echo
    find . -path './*/attempt-*/spool/*.jsonl' -exec wc -c {} +
} | awk -v budget="$BUDGET" '
    NF == 0 { sizes = 1; next }
    !sizes { cursor["./" $2] = $1; next }
    NF == 2 && $2 != "total" && $1 > cursor[$2] + 0 && budget > 0 {
        take = $1 - cursor[$2] < budget ? $1 - cursor[$2] : budget
        budget -= take
        printf "%.0f %.0f %s\n", cursor[$2] + 1, take, substr($2, 3)
    }' | while read -r start length path; do
    section "spool $path"
    tail -c "+$start" "./$path" | head -c "$length" | base64
done
