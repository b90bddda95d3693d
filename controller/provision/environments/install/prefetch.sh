# shellcheck shell=bash
# Fills uv's cache with torch's wheels while conda works. If it fails, the install fetches them itself.
# A thread each, beside conda's. With fewer, the largest wheel may start last and finish alone.
export TMPDIR=$PREFETCH/tmp UV_CONCURRENT_DOWNLOADS=16
rm -rf "$PREFETCH"
make_private "$TMPDIR" && ln -s "$ATTEMPT" "$PREFETCH/job" || exit
trap 'rm -rf "$TMPDIR"' EXIT

get_uv() {
    local sha256 url
    download "$UV_PAGE" "$TMPDIR/uv.html" 60 &&
        read -r sha256 url < <(UV_PAGE=$UV_PAGE python3 -I newest_uv.py "$TMPDIR/uv.html") &&
        download "$url" "$TMPDIR/uv.whl" 300 || return
    [ "$(sha256_of "$TMPDIR/uv.whl")" = "$sha256" ] || fail "uv does not match its published checksum"
    python3 -I -m zipfile -e "$TMPDIR/uv.whl" "$TMPDIR/wheel" && chmod +x "$TMPDIR"/wheel/*.data/scripts/uv &&
        keep_uv "$TMPDIR"/wheel/*.data/scripts/uv
}

# uv cannot only download, so it is stopped before it links tens of thousands of files.
install() {
    exec 3< <(exec nice "$CACHES_UV" pip install --python "$(command -v python3)" --python-version "$PYTHON" \
        --only-binary :all: --target "$TMPDIR/unused" "$@" 2>&1)
    local uv=$! line is_cached=
    while IFS= read -r -u 3 line; do
        printf '%s\n' "$line"
        case $line in Prepared* | Installed*) is_cached=1 && kill $uv 2>/dev/null ;; esac
    done
    [ -n "$is_cached" ] || exit 1
}

if [ ! -x "$CACHES_UV" ]; then
    [ ! -d "$UV_CACHE_DIR" ] || exit 0 # conda's uv filled it
    get_uv || exit
fi
install_torch
