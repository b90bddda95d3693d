# shellcheck shell=sh
# Keeps the jobs in PINS, which this one waits for, from moving to another cluster. handover.sh describes the claim.
eval "set -- $PINS"
for awaited; do
    [ -e "$ROOT/jobs/$awaited/job.json" ] || awaited=${awaited%_*}
    [ -e "$ROOT/jobs/$awaited/movable" ] || continue
    ! ln -s movable "$ROOT/jobs/$awaited/claim" 2>/dev/null || section "pinned $awaited"
    case $(readlink "$ROOT/jobs/$awaited/claim") in
    movable) ;;
    moved.json) withdraw; section moved; echo "$awaited"; exit 0 ;;
    *) withdraw; fail "could not write in $ROOT/jobs/$awaited" ;;
    esac
done
