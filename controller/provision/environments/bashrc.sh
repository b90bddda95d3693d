# shellcheck shell=sh
# Makes LINE, or nothing, our one line in ~/.bashrc. Written in place, since the file may be a link.
rc=$HOME/.bashrc
if grep -q '# added by provision$' "$rc" 2>/dev/null; then
    backup=$rc.before-provision
    cp -p "$rc" "$backup" && sed '/# added by provision$/d' "$backup" >"$rc" && rm "$backup" || exit
fi
[ -n "$LINE" ] || exit 0
[ -z "$(tail -c 1 "$rc" 2>/dev/null)" ] || echo >>"$rc"
printf '%s\n' "$LINE" >>"$rc"
