# shellcheck shell=sh
# added_to VERSION: the packages that were installed in it after it was built, as NAME-RELEASE.dist-info.
# One that was uninstalled has no RELEASE.
added_to() (
    set -- "$1/record.json" "$1"/env/lib/python3.*/site-packages
    [ -n "$(find "$2" -prune -newer "$1" 2>/dev/null)" ] && cd "$2" || exit 0
    find . -maxdepth 1 -name '*.dist-info' -newer "$1"
    present=$(printf '%s\n' *.dist-info | sed 's/-.*//; s/[._][._]*/_/g' | tr '[:upper:]\n' '[:lower:] ')
    for name in $(sed -n 's/.*"wheels": {\([^}]*\)}.*/\1/p' "$1" | grep -o '"[a-z0-9-]*":' | tr -d '":' | tr - _); do
        case " $present" in *" $name "*) ;; *) echo "$name-.dist-info" ;; esac
    done
)
