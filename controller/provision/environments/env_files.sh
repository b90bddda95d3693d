# shellcheck shell=sh
# Each file is replaced in one step, so a job that starts meanwhile finds a whole environment, old or new.
trap '' HUP PIPE
make_private "$FOLDER" && cd "$FOLDER" || exit
eval "set -- $FILES"
while [ $# -gt 0 ]; do
    if [ "$1" = current ]; then
        target=$(printf %s "$2")
        { ln -s "$target" "current.$$" && mv -fT "current.$$" current 2>/dev/null; } ||
            { rm -f "current.$$" && ln -sfn "$target" current; } || exit
    else
        write_file "$1" "$2" || exit
    fi
    shift 2
done
