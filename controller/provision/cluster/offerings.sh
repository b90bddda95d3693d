# shellcheck shell=sh
# What a site offers besides its partitions. Read only for `provision init`, since listing modules is slow.
section modules
limited 60 bash -lc 'module -t avail' 2>&1
section scratch
user=$(id -un)
for folder in "${SCRATCH-}" "/scratch/$user" "/scratch/users/$user" "/work/$user" "/bhome/$user"; do
    [ -d "$folder" ] && [ -w "$folder" ] && printf '%s\n' "$folder" && break
done
exit 0
