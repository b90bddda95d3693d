# shellcheck shell=sh
# Both ends of each of LOGS, and whether each node of ATTEMPT used its GPUs.
eval "set -- $LOGS"
cd || exit
section found
for log; do [ ! -f "$(expand_folder "$log")" ] || echo yes; done
section log
for log; do
    log=$(expand_folder "$log")
    [ -f "$log" ] || continue
    [ "$(wc -c <"$log")" -le "$END_BYTES" ] || head -c "$START_BYTES" "$log"
    echo
    tail -c "$END_BYTES" "$log"
done
section gpu_used
tail -qn 1 "$ATTEMPT"/spool/system-*.jsonl 2>/dev/null | grep -o '"job_gpu_used":\[[01]' | tr -cd 01
