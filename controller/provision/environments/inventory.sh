# shellcheck shell=sh
cd "$ROOT" 2>/dev/null || exit 0
# A root may hold the user's own files under any name, so each path must have what only provision writes.
is_record() { grep -qs '"format": ' "$1" && grep -qs "\"$2\": " "$1"; }
has_key() { [ -L "tickets/$1" ] && is_record "jobs/$(readlink "tickets/$1")/job.json" kind; }
has_installed() { grep -qs '"kind": "install"' jobs/install-*/job.json || grep -qs '"examined": ' envs/*/versions/*/record.json; }
is_ours() {
    name=${1##*/} above=${1%/*}
    case $1 in
    conda-base | apptainer) [ -e "$1/.complete" ] && [ -d "$1/conda-meta" ] ;;
    package-cache/uploads) has_installed || [ -d agent/current/provision_agent ] ;;
    package-cache/*) has_installed ;;
    agent/*) [ -e "$1/provision_agent/__main__.py" ] ;;
    *-rules.json) is_record "$1" learned_at ;;
    jobs/locks) has_installed ;;
    jobs/*) is_record "$1/job.json" kind ;;
    tickets/*) has_key "$name" ;;
    envs/*/versions/*)
        above=${above%/versions}
        is_record "$1/record.json" build || has_key "environment-${above#envs/}-$name"
        ;;
    envs/*) grep -qs '^# Written by provision' "$above/activate" || is_record "$above/selection.json" by_gpu ;;
    snapshots/*/latest) [ -f "$1" ] && is_record "$above/$(head -c 64 "$1")/manifest.json" files ;;
    snapshots/*) is_record "$1/manifest.json" files && [ -d "$1/files" ] ;;
    turns/*) case $(readlink "$1") in "$ROOT"/jobs/*/attempt-*) ;; *) false ;; esac ;;
    tools/*) { [ -e "$1/pyvenv.cfg" ] || [ -d "$1/share/code-server" ]; } && { [ -e "$1/.complete" ] || has_key "tool-$name"; } ;;
    images/*) is_record "$1/for.json" digest ;;
    wheels/*) is_record "$1/for.json" build ;;
    standing/*) [ -d "$1/spool" ] && grep -qs '"interval_s": ' "$1/settings" ;;
    excluded/*) [ -f "$1" ] && head -n 1 "$1" | grep -qE '^[0-9]{10}( |$)' ;;
    esac
}
section paths
for path in conda-base [a-z]*-rules.json package-cache/conda package-cache/micromamba package-cache/other package-cache/pip \
    package-cache/tmp package-cache/uploads package-cache/uv agent/* jobs/locks jobs/*-*-*-* tickets/* envs/*/* \
    envs/*/versions/* snapshots/*/* turns/*/* tools/* wheels/* images/* apptainer standing/* excluded/*; do
    if [ -e "$path" ] || [ -L "$path" ] && is_ours "$path"; then printf '%s\n' "$path"; fi
done
section edited
for path in snapshots/*/*; do
    [ ! -d "$path/files" ] || is_unedited "$path" || printf '%s\n' "$path"
done
section cache
ls -A package-cache 2>/dev/null
section stale
for tool in tools/*; do [ -x "$tool/bin/python" ] || [ -x "$tool/bin/node" ] || [ -e "$tool/.in-image" ] || printf '%s\n' "$tool"; done
section users
for path in envs/*/versions/*/used-by-*; do printf '%s\n' "$path"; done
section busy
for job in jobs/*; do ! is_running "$(latest_attempt "$job")" || printf '%s\n' "$job"; done
find standing/*/spool -name '*.jsonl' -mmin -2 2>/dev/null | cut -d / -f 1,2 | while IFS= read -r node; do
    [ ! -e "$node/pid" ] || printf '%s\n' "$node"
done
# A virtualenv's Python is the site's, so what a process has mapped says more than what it runs.
in_use=$(cat /proc/[0-9]*/maps 2>/dev/null | grep -F "/versions/" | sort -u -k 6 || :)
for version in envs/*/versions/*; do
    case $in_use in *"$(pwd -P)/$version/"*) printf '%s\n' "$version" ;; esac
done
exit 0
