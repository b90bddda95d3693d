# shellcheck shell=sh
# shellcheck disable=SC2154  # the scripts before this one set $folder and $status
# Prints the job's number as `accepted`, or Slurm's words as `refused` or `unconfirmed`.
export PROVISION_SCRIPT="$folder/run.sh"

accept() {
    write_file "$folder/scheduler-id" "$1"
    rm -f "$folder/submitting"
    section accepted
    echo "$1"
    exit 0
}

# Prints the number of the oldest job that runs this script, and cancels any other that is waiting to.
sole_copy() {
    use_slurm
    queue=$(limited 30 squeue -h -a -t all -u "$(id -u)" -o '%F|%o' 2>/dev/null) || return
    copies=$(printf '%s\n' "$queue" | grep -F "|$PROVISION_SCRIPT" | cut -d '|' -f 1 | sort -nu)
    for spare in $(echo "$copies" | tail -n +2); do limited 30 scancel --state=PENDING "$spare" >&2; done
    echo "$copies" | head -n 1
}

# The sbatch of a try whose link was cut may still be under way.
while [ -e "$folder/submitting" ] && [ $(($(date +%s) - $(modified_at "$folder/submitting" || echo 0))) -lt 130 ]; do
    sleep 1
done

# After a time-out the job may exist all the same, so it is looked for before each further try.
said="Slurm does not answer"
for try in 1 2 3; do
    [ ! -s "$folder/scheduler-id" ] || accept "$(cat "$folder/scheduler-id")"
    touch "$folder/submitting"
    if [ -e "$folder/submitted" ]; then
        id=$(sole_copy) || continue
        [ -n "$id" ] || id=$(sed -n 's/^slurm_id=//p' "$folder"*/attempt-*/notes 2>/dev/null | head -n 1)
        [ -z "$id" ] || accept "$id"
    fi
    touch "$folder/submitted" "$folder/submitting"
    login_sbatch "--parsable $OPTIONS \"\$PROVISION_SCRIPT\""
    # Sites print banners with digits in them: the id is the last line that is nothing else.
    id=$(printf '%s\n' "$said" | sed -n -E 's/^(Submitted batch job )?([0-9]+)(;[^ ]+)?$/\2/p' | tail -n 1)
    if [ "$status" = 0 ] && [ -n "$id" ]; then
        [ $try = 1 ] || ! first=$(sole_copy) || id=${first:-$id} # the try that timed out may have come through late
        accept "$id"
    fi
    case $status:$said in
    0:* | 124:* | *"timed out"* | *"Zero Bytes"*) sleep $((try * 2)) ;;
    *)
        [ $try = 1 ] || break # the job may be there all the same, so its folder stays
        section refused
        echo "${said:-sbatch failed}"
        withdraw
        exit 0
        ;;
    esac
done
rm -f "$folder/submitting"
section unconfirmed
echo "${said:-sbatch gave no answer}"
