# shellcheck shell=bash
# Shared by the two jobs that build a version. A version counts only once it has its record.
PREFIX=$VERSION/env
if [ -e "$VERSION/record.json" ]; then
    cp "$VERSION/record.json" "$PROVISION_RESULT"
    exit
fi
[ -n "$SITE_PACKAGES" ] || unset PYTHONPATH
provision_drop_cuda_toolkits

# examine FILE: also leaves the bytecode that makes the user's first import quick.
examine() {
    # A second core compiles what the import comes to late.
    {
        "$PREFIX/bin/python" -Ic 'import gc; gc.disable(); import sympy, networkx; gc.freeze()'
        "$PREFIX/bin/python" -I -m compileall \
            "$PREFIX"/lib/python3.*/site-packages/{torchvision,torch/{_dynamo,distributed/{fsdp,tensor},_functorch}}
    } >/dev/null 2>&1 &
    # shellcheck disable=SC2086
    "$PREFIX/bin/python" -I "$JOB_FOLDER/examine.py" $COMPANIONS >"$TMPDIR/examined"
    local status=$?
    wait $! # before a failed version is removed, too
    ((status == 0)) || exit "$status"
    tail -n 1 "$TMPDIR/examined" >"$1"
}

seal() {
    if [ -n "${is_copy-}" ] && [ -n "$LOADS_AS_BASE" ]; then
        "$PREFIX/bin/python" -I "$JOB_FOLDER/examine.py" files >"$TMPDIR/final.json" || exit
    else
        stage import "checking that torch loads"
        examine "$TMPDIR/final.json"
    fi
    "$PREFIX/bin/python" -I - "$JOB_FOLDER/record.json" "$TMPDIR/final.json" "$VERSION/installed.json" "${BASE%/env}/record.json" \
        >"$VERSION/record.part" <<'PYTHON' || exit
import json, os, sys
record, final = (json.load(open(path)) for path in sys.argv[1:3])
if "torch" not in final:
    final = dict(json.load(open(sys.argv[4]))["examined"], **final)
before = json.load(open(sys.argv[3])) if os.path.exists(sys.argv[3]) else final
if "torch" in before and (before["torch"], before["cuda"]) != (final["torch"], final["cuda"]):
    sys.exit("a post-install command replaced torch {} with {}".format(before["torch"], final["torch"]))
print(json.dumps(dict(record, examined=final, compiled=sorted(set(final["wheels"]) - set(before["wheels"])))))
PYTHON
    mv "$VERSION/record.part" "$VERSION/record.json" && cp "$VERSION/record.json" "$PROVISION_RESULT" || exit
    if [ -n "$CLEAN_CACHE" ]; then await_prefetch && rm -rf "$CACHE"/{conda,micromamba,other,pip,uploads,uv}; fi
    rm -rf "$TMPDIR"
    [ -z "$CLEAN_CACHE" ] || rmdir "$CACHE" 2>/dev/null || :
}
