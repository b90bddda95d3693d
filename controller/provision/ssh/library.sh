# shellcheck shell=sh
# Functions that every remote script and every job can call.

section() { printf '\n%s section %s\n' "${MARKER-}" "$*"; }

have() { command -v "$1" >/dev/null 2>&1; }

fail() {
    printf '%s\n' "$*" >&2
    exit 1
}

# limited SECONDS COMMAND...: file systems, drivers and schedulers all hang at times.
limited() {
    if have timeout; then
        timeout -k 2 "$@"
    else
        shift
        "$@"
    fi
}

# write_file PATH TEXT: readers see the old file or the new one, never a part.
write_file() { printf '%s' "$2" >"$1.$$" && mv -f "$1.$$" "$1"; }

# make_private FOLDER...: what it has to make is closed to other users. What is there already stays as it is.
make_private() { (umask 077 && mkdir -p -- "$@"); }

modified_at() { stat -c %Y "$1" 2>/dev/null || stat -f %m "$1" 2>/dev/null; }

sha256_of() { if have sha256sum; then sha256sum; else shasum -a 256; fi <"$1" | cut -d ' ' -f 1; }

# expand_folder PATH: fills in {user}, and a leading ~ or $VARIABLE. Nothing in it is ever run.
expand_folder() {
    folder=$1
    while case $folder in *'{user}'*) ;; *) false ;; esac do
        folder=${folder%%"{user}"*}$(id -un)${folder#*"{user}"}
    done
    first=${folder%%/*}
    case $first in
    '~') folder=$HOME${folder#"$first"} ;;
    '$'*)
        # shellcheck disable=SC2016  # these are the characters to drop
        variable=$(printf %s "$first" | tr -d '${}')
        value=$(printenv "$variable") && [ -n "$value" ] || fail "$first is not set on the cluster"
        folder=$value${folder#"$first"}
        ;;
    esac
    printf '%s\n' "${folder%/}"
}

# Takes on the variables of a login shell that has run $1: only there do sites set up modules, proxies
# and often Slurm. What the profile prints is dropped, and the inherited PATH stays usable.
load_login_environment() {
    have bash || return 0
    login_output=$(
        PROVISION_SETUP=${1-} limited 90 bash -lc '
            trap "exit 1" ERR
            eval "$PROVISION_SETUP" >&2
            unset PROVISION_SETUP
            echo provision-variables
            exec /bin/sh -c "export -p"' </dev/null
    )
    case $login_output in *provision-variables*) ;; *) [ -z "${1-}" ]; return ;; esac
    inherited_path=$PATH
    # `command` keeps one variable that this shell refuses from ending the script.
    command eval "${login_output#*provision-variables}" 2>/dev/null
    PATH=$PATH:$inherited_path
}

# A script's own variables may have replaced the user's exported ones, which their programs must get as they were.
restore_environment() { command eval "${provision_environment-}" 2>/dev/null || :; }

# Trust the certificates that the site's own tools trust: conda and uv bring lists that lack a campus proxy's.
trust_site_certificates() {
    for bundle in "${SSL_CERT_FILE-}" /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt; do
        [ -r "$bundle" ] || continue
        export SSL_CERT_FILE="$bundle" REQUESTS_CA_BUNDLE="${REQUESTS_CA_BUNDLE:-$bundle}"
        return
    done
}

# curl_at URL OPTION..., wget_at URL SECONDS OPTION...: a URL may hold a password, and anyone can read arguments.
curl_at() { printf '%s\n' "$1" | sed 's/[\"]/\\&/g; s/.*/url = "&"/' | { shift && curl --config - "$@"; }; }
wget_at() { printf '%s\n' "$1" | { seconds=$2 && shift 2 && limited "$seconds" wget -i - "$@"; }; }

# download URL FILE [SECONDS]
download() {
    if have curl; then
        curl_at "$1" -fsSL --connect-timeout 10 --max-time "${3:-1800}" -o "$2"
    else
        wget_at "$1" "${3:-1800}" -q --tries=1 --timeout=30 -O "$2"
    fi
}

# What decides a build on this node, as lines of `key=value` and then nvidia-smi's own words.
describe_node() {
    echo "node=$(uname -n)"
    echo "os=$(uname -s)"
    echo "arch=$(uname -m)"
    echo "system=$(getconf GNU_LIBC_VERSION 2>/dev/null || sw_vers -productVersion 2>/dev/null)"
    echo "time=$(date +%s)"
    have nvidia-smi || return 0
    echo
    # Old binaries refuse compute_cap, and a good answer can come with a bad exit status.
    for fields in name,driver_version,pci.device_id,compute_cap name,driver_version,pci.device_id; do
        answer=$(limited 30 nvidia-smi --query-gpu=$fields --format=csv,noheader 2>&1)
        case $answer in *,*[0-9].[0-9]*) printf '%s\n' "$answer" && return ;; esac
    done
    limited 30 nvidia-smi 2>&1 || echo "nvidia-smi failed"
}

count_files() { find "$1" ! -type d -print0 2>/dev/null | tr -cd '\0' | wc -c | tr -d ' '; }

# find_python ROOT MINOR: a Python 3 of that release or later; the system's, or else one of ours.
find_python() {
    for candidate in python3 /usr/bin/python3 /usr/libexec/platform-python "$1"/conda-base/bin/python \
        "$1"/envs/*/current/bin/python; do
        "$candidate" -ISc "import sys; sys.exit(sys.version_info < (3, $2))" </dev/null >/dev/null 2>&1 || continue
        command -v "$candidate"
        return
    done
    return 1
}
