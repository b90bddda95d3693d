# shellcheck shell=sh
trap '' HUP PIPE # once begun, this finishes even if the link is cut
folder=$ROOT/jobs/$JOB

# Writes FILES, which are pairs of a name and a text, into the job's folder, and links its code.
write_job_files() {
    make_private "$folder" && { [ -z "$CODE" ] || ln -sfn "$CODE" "$folder/code"; } || return
    eval "set -- $FILES"
    while [ $# -gt 0 ]; do
        case $1 in */*) mkdir -p "$folder/${1%/*}" || return ;; esac
        # A shell's own printf does not say why a write failed, and cat does.
        printf '%s' "$2" 2>/dev/null >"$folder/$1.$$" || printf '%s' "$2" | cat >"$folder/$1.$$" || return
        case $2 in '#!'*) chmod +x "$folder/$1.$$" ;; esac
        mv -f "$folder/$1.$$" "$folder/$1" || return
        shift 2
    done
}
