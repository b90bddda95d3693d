# shellcheck shell=sh
# Both ends of each of LOGS, and the range of the GPU readings in ATTEMPT's spool.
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
for metric in utilization_ratio memory_used_bytes; do
    section "$metric"
    grep -hos "\"provision_gpu_$metric\",{[^}]*},[0-9.e+-]*" "$ATTEMPT"/spool/gpu-*.jsonl |
        awk -F , '{ value = $NF + 0 } NR == 1 || value < least { least = value } value > most { most = value }
            END { if (NR) printf "%d %.2f %.2f\n", NR, least, most }'
done
