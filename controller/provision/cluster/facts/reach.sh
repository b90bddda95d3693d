# shellcheck shell=sh
# Which download sites answer from here, all asked at once. URLS holds pairs of a name and an address.
trust_site_certificates

fetch() { download "$1" - 8 2>/dev/null; }

answers() {
    if have curl; then
        curl_at "$1" -fsSIL --connect-timeout 5 --max-time 8 -o /dev/null
    else
        wget_at "$1" 8 -q --spider --tries=1
    fi 2>/dev/null
}

# Anaconda lists all its files' checksums in one JSON object; others put FILE.sha256 beside the file.
checksum() {
    {
        fetch "${1%/*}/.files.json" | tr -d ' \n' | grep -o "\"${1##*/}\":{[^}]*}" | grep -o '"sha256":"[^"]*'
        fetch "$1.sha256"
    } | grep -Eo '[0-9a-f]{64}' | head -n 1
}

section reach
have curl || have wget || echo "no_client=yes"
eval "set -- $URLS"
while [ $# -gt 0 ]; do
    case $2 in
    *.sh) answers "$2" && echo "$1=$(checksum "$2")" ;;
    *) answers "$2" && echo "$1=" ;;
    esac &
    shift 2
done
wait
