# shellcheck shell=sh
# Removes PATHS under ROOT, and then those of our folders that are empty.
cd "$ROOT" || exit
eval "set -- $PATHS"
# Counted last, the doomed paths are charged only for what no hard link elsewhere keeps.
spared=$(for path in conda-base envs/*/versions/*; do
    case " $* " in *" $path "*) ;; *) [ ! -d "$path" ] || printf '%s\n' "$path" ;; esac
done)
section kib
# shellcheck disable=SC2086
du -sk $spared "$@" 2>/dev/null | tail -n "+$(($(printf '%s' "$spared" | grep -c .) + 1))" | awk '{ sum += $1 } END { printf "%.0f\n", sum }'
[ -z "$DRY_RUN" ] || exit 0
for path; do
    # Without these a half-removed folder is never taken for a whole one.
    [ -L "$path" ] || rm -f "$path/record.json" "$path/installed.json" "$path/.complete" 2>/dev/null
    rm -rf "./$path" || exit
done
for path; do
    case $path in */*) rmdir -p "${path%/*}" 2>/dev/null ;; esac
done
# A root that was there before provision is the user's, however empty; ours end in its name.
case $ROOT in *provision | */local) cd / && rmdir "$ROOT" 2>/dev/null ;; esac
exit 0
