# shellcheck shell=sh
# Who is using this node's GPUs. Our own jobs take numbered turns, each a link to its attempt.

TURNS=$ROOT/turns/$(uname -n)
IDLE_MIB=1024
IDLE_PERCENT=20

turn_numbers() { (cd "$TURNS" 2>/dev/null && printf '%s\n' * | grep -E '^[0-9]+$' | sort -n); }

# Lines of "NUMBER WANTED [INDEX,...]" for the jobs that are alive; one with no GPUs yet is waiting.
live_turns() {
    for turn in $(turn_numbers); do
        holder=$(readlink "$TURNS/$turn")
        ! is_running "$holder" ||
            awk -F = -v turn="$turn" '{ noted[$1] = $2 } END { print turn, noted["wants"], noted["gpus"] }' "$holder/notes"
    done
}

ask_smi() { limited 20 nvidia-smi "$1" --format=csv,noheader,nounits 2>/dev/null; }

# Lines of "INDEX|USED_MIB|TOTAL_MIB|PERCENT|HOLDER|NAME". A free GPU has no holder.
list_gpus() {
    have nvidia-smi || return 0
    {
        live_turns | awk '{ count = split($3, held, ","); while (count) print "ours, " held[count--] }'
        ask_smi --query-compute-apps=gpu_uuid,pid | while IFS=', ' read -r uuid pid; do
            echo "process, $uuid, $(ps -o user= -p "$pid" 2>/dev/null)"
        done
        ask_smi --query-gpu=index,uuid,memory.used,memory.total,utilization.gpu,name,display_active | sed 's/^/gpu, /'
    } | awk -F ', ' -v OFS='|' -v me="$(id -un)" -v idle_mib=$IDLE_MIB -v idle_percent=$IDLE_PERCENT '
        $1 == "ours" { ours[$2] = me }
        $1 == "process" { user[$2] = $3 == "" ? "someone" : $3 }
        $1 == "gpu" && $2 ~ /^[0-9]+$/ {
            # A container hides its processes, but not their memory. A desktop always uses some.
            unseen = $8 != "Enabled" && ($4 + 0 > idle_mib || $6 + 0 > idle_percent) ? "someone" : ""
            print $2, $4 + 0, $5 + 0, $6 + 0, $2 in ours ? ours[$2] : $3 in user ? user[$3] : unseen, $7
        }'
}
