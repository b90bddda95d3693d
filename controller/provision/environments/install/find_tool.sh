# shellcheck shell=sh disable=SC2016
# Where the tool for this environment's Python belongs, and whether it works.
# Under sshd even this bash reads .bashrc, so the answer goes by a descriptor that nothing else prints to.
python=$(bash -c '[ -z "$0" ] || . "$0" 2>&1 || exit; command -v python3 >&3' "$ACTIVATE" 3>&1 >/dev/null)
section tool
"$python" -Ic '
import hashlib, os, sys
if sys.version_info >= (3, 8):
    real = os.path.realpath(sys.executable)
    print("python=%s\nversion=%d.%d" % (real, *sys.version_info[:2]))
    print("folder=%s-%s" % (sys.argv[1], hashlib.sha256(real.encode()).hexdigest()[:6]))' "$STEM" | {
    while IFS= read -r line; do
        printf '%s\n' "$line"
        folder=${line#folder=}
    done
    [ ! -e "${folder-}/.complete" ] || ! ${ENTER:+bash -c "$ENTER" "$ACTIVATE"} "$folder/bin/python" -Ic "import $MODULE" >/dev/null 2>&1 || echo works=yes
}
[ ! -x "${python%/*}/uv" ] || echo "uv=${python%/*}/uv"
