# shellcheck shell=sh
# DATASETS holds pairs of a name and a path.
case $DATASETS in *'$'*) load_login_environment "$SITE_SETUP" 2>/dev/null ;; esac
eval "set -- $DATASETS"
while [ $# -gt 0 ]; do
    path=$(expand_folder "$2") || exit
    case $path in /*) ;; *) path=$PROJECT_FOLDER/${path#./} ;; esac
    section "dataset $1"
    if [ ! -e "$path" ]; then
        state=absent
    elif [ ! -r "$path" ] || { [ -d "$path" ] && [ ! -x "$path" ]; }; then
        state=closed
    elif [ -d "$path" ] && [ -z "$(find "$path/" -mindepth 1 -maxdepth 1 | head -n 1)" ]; then
        state=empty
    else
        state=sound
    fi
    printf '%s %s\n' $state "$path"
    shift 2
done
