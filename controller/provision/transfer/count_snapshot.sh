# shellcheck shell=sh
# is_unedited SNAPSHOT: its files are read only if something in it is newer than its manifest.
is_unedited() (
    cd "$1/files" 2>/dev/null || exit
    [ -n "$(find . -newer ../manifest.json | head -n 1)" ] || exit 0
    if have sha256sum; then set -- sha256sum; else set -- shasum -a 256; fi
    # A name that JSON would escape, or that has a comma, is known by its digest alone.
    { tr , '\n' <../manifest.json | LC_ALL=C grep -a . && echo && find . -type f -exec "$@" {} +; } | LC_ALL=C awk -F '"' '
        NF == 0 { is_past = 1; next }
        !is_past { digest = substr($(NF - 1), 2); known[digest]; if (NF > 4) named[$(NF - 3), digest]; next }
        { sub(/^\\/, ""); digest = substr($0, 1, 20); name = substr($0, 69) }
        name ~ /[^ -~]|[",\\]/ ? !(digest in known) : !((name, digest) in named) { exit 1 }' || exit
    touch ../manifest.json || :
)

# count_snapshot SNAPSHOT: how many files a purge has spared, or nothing if any has been edited.
count_snapshot() { ! is_unedited "$1" || count_files "$1/files"; }
