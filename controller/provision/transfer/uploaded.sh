# shellcheck shell=sh
eval "set -- $TARGETS"
for target; do
    if [ -f "$target" ]; then
        echo whole
    elif [ -f "$target.part" ]; then
        wc -c <"$target.part"
    else
        echo 0
    fi
done
