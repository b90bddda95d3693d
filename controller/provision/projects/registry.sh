# shellcheck shell=sh
# read_projects ROOT NAME: who owns each project's folder, and what is known of NAME if nobody has claimed it.
read_projects() {
    section "project claims"
    cat "$1/projects/.claims" 2>/dev/null
    section "project unclaimed"
    grep -qsF "\"name\": \"$2\"" "$1/projects/.claims" || cat "$1/projects/.$2.record" 2>/dev/null
    section "project folders"
    ls "$1/projects" 2>/dev/null
    return 0
}
