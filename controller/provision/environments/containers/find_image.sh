# shellcheck shell=sh
section kept
[ -z "$KEPT" ] || { [ ! -e "$KEPT/image.sif" ] && [ ! -d "$KEPT/sandbox" ]; } || [ ! -e "$KEPT/for.json" ] || echo yes
eval "set -- $PATHS"
for typed; do
    typed=$(expand_folder "$typed") || exit
    for path in "$typed" "$PROJECT/$typed" "$HOME/$typed"; do
        case $path in /*) [ -f "$path" ] || continue ;; *) continue ;; esac
        section path
        printf '%s\n' "$path"
        section stamp
        stat -Lc '%s %Y %i' "$path"
        exit 0
    done
done
