# shellcheck shell=sh disable=SC2016
# The site's Apptainer or Singularity, which may be behind a module; else ours.
section found
limited 120 bash -lc '
    find_it() { path=$(type -P apptainer || type -P singularity); }
    eval "$0"
    for module in "" apptainer singularity Apptainer Singularity singularity-ce SingularityCE; do
        (
            [ -z "$module" ] || module load "$module" || exit
            find_it && printf "%s\n" "path=$path" "module=$module" >&3
        ) && break
    done' "$SETUP_LINES" 3>&1 >/dev/null 2>&1 </dev/null
[ ! -e "$OURS/.complete" ] || ! APPTAINER_CONFIGDIR=$OURS/config "$OURS/bin/apptainer" --version >/dev/null 2>&1 || echo "ours=yes"
! have unshare || unshare --user --map-root-user true 2>/dev/null || echo "forbids_namespaces=yes"
echo "python=$(find_python "$ROOT" 7)"
