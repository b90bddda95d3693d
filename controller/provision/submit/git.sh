# shellcheck shell=sh disable=SC2034,SC2329  # ANSWERS uses $key and pass_on
# Answers questions about the job's own commit as the laptop's git did.
own=$(cd "${0%/*}" && pwd -P) top=$(cd "${PROVISION_WORK:-/nowhere}" 2>/dev/null && pwd -P)

# Nothing may be run from here but the real git: not another job's stand-in either.
real_git() {
    IFS=:
    for folder in $PATH; do
        [ -f "$folder/git" ] && [ -x "$folder/git" ] && [ ! -e "$folder/../job.json" ] && exec "$folder/git" "$@"
    done
    echo "git: command not found" >&2
    exit 127
}

# Not in a submodule, nor in a repository that the job has made.
is_about_own_code() (
    [ -n "$top" ] && [ -z "${GIT_DIR-}" ] && cd "$1" 2>/dev/null && here=$(pwd -P) || exit
    eval "set -- $INNER"
    for inner; do case $here/ in "$top/$inner"/*) exit 1 ;; esac; done
    while case $here/ in "$top"/*) ;; *) false ;; esac; do
        [ ! -e "$here/.git" ] || exit
        [ "$here" != "$top" ] || exit 0
        here=${here%/*}
    done
    exit 1
)

# Sets $key to the command and its sorted options, each in one spelling.
read_words() {
    place=.
    while :; do
        case ${1-} in
        -C) place=${2-} && shift ;;
        --no-pager | --no-optional-locks) ;;
        *) break ;;
        esac
        [ $# != 0 ] && shift || return
    done
    case ${1-} in rev-parse | describe | log | show | status | diff | diff-index | branch | symbolic-ref) ;; *) return 1 ;; esac
    command=$1 && shift
    for word; do case $word in *[[:space:]]*) return 1 ;; esac; done
    spellings='s/ --(verify|no-color)? / /g; s/ --pretty=/ --format=/; s/ (-n ?1|--max-count=1) / -1 /; s/ --untracked-files=no / -uno /'
    case $command in
    log) spellings="$spellings; s/ HEAD / /" ;;
    show) command=log spellings="$spellings; s/ HEAD / /; s/ -1 / /; s/ (-s|--no-patch) / -1 /" ;;
    status) spellings="$spellings; s/ (-s|--short) / --porcelain /" ;;
    esac
    key="$command $(printf ' %s \n' "$*" | sed -E "$spellings" | tr ' ' '\n' | grep . | LC_ALL=C sort | tr '\n' ' ')"
}

pass_on() { is_answered=; }

is_answered=yes
if read_words "$@" && is_about_own_code "$place"; then
    eval "$ANSWERS"
    [ -z "$is_answered" ] || exit 0
fi
real_git "$@"
