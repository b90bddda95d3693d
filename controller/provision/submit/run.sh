# shellcheck shell=bash
# Becomes the supervisor, which starts job.sh. This shell's variables are the program's, so it sets none of them.
provision_supervise() {
    local provision_python
    provision_python=$(provision_find_python) || {
        echo "provision: this node has no Python 3.6 or later; \`provision\` installs one" >&2
        mkdir -p "$2/attempt-0" && echo 1 >"$2/attempt-0/exit"
        exit 1
    }
    exec "$provision_python" -IS "$1/provision_agent/supervisor/__main__.py" "$2" "${LC_CTYPE+=$LC_CTYPE}" "${@:3}"
}
