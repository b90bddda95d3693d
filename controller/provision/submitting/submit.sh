# shellcheck shell=sh
# shellcheck disable=SC2154  # $folder is set by the script before this one
# Makes the folder of a user's job, unless an earlier try did. A scheduler's launch script follows this one.
withdraw() { cd / && rm -rf "$folder"; }

if [ ! -e "$folder/job.json" ]; then
    eval "set -- $FOLDERS"
    {
        make_private "$folder" && mkdir -p "$@" &&
            { [ -z "$SNAPSHOT" ] || ln -sfn "$SNAPSHOT" "$folder/code"; } && write_job_files
    } || { withdraw && exit 1; }
fi
section shared
head -n 1000 "$SHARED_LIST" 2>/dev/null | while IFS= read -r name; do
    [ ! -e "$PROJECT_FOLDER/$name" ] || printf '%s\n' "$name"
done
cd "$START_IN" || { withdraw && exit 1; }
