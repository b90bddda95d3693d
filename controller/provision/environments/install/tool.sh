# shellcheck shell=bash
# Builds the virtualenv TOOL on PYTHON.
works() { "$TOOL/bin/python" -Ic "import $MODULE"; }
[ ! -e "$TOOL/.complete" ] || ! works 2>/dev/null || exit 0
rm -rf "$TOOL"
trap '[ -e "$TOOL/.complete" ] || rm -rf "$TOOL"' EXIT
"$UV" venv --no-project --python "$PYTHON" "$TOOL" || exit
eval "set -- $PACKAGES"
"$UV" pip install --python "$TOOL/bin/python" "$@" || exit
eval "set -- $SOURCES"
[ $# = 0 ] || "$UV" pip install --python "$TOOL/bin/python" --no-deps --no-build-isolation "$@" || exit
works && touch "$TOOL/.complete"
