# shellcheck shell=sh
# Asks each scheduler that one of these jobs was submitted to. QUERIES are pairs of a name and its script.
used=" "
for job; do
    [ -e "$job/submitted" ] || continue
    read -r name <"$job/submitted" || name=slurm
    case $used in *" $name "*) ;; *) used="$used$name " ;; esac
done
for name in $used; do
    query=$(eval "set -- $QUERIES" && while [ $# -gt 0 ] && [ "$1" != "$name" ]; do shift 2; done && printf %s "${2-}")
    (eval "$query")
done
