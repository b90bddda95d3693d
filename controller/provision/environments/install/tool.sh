# shellcheck shell=bash
# Builds the virtualenv TOOL on PYTHON.
inside() { ${ENTER:+bash -c "$ENTER" "$ACTIVATE"} "$@"; }
works() { inside "$TOOL/bin/python" -Ic "import $MODULE"; }
[ ! -e "$TOOL/.complete" ] || ! works 2>/dev/null || exit 0
rm -rf "$TOOL"
trap '[ -e "$TOOL/.complete" ] || rm -rf "$TOOL"' EXIT
inside "$UV" venv --no-project --python "$PYTHON" "$TOOL" || exit
eval "set -- $PACKAGES"
inside "$UV" pip install --python "$TOOL/bin/python" "$@" || exit
eval "set -- $SOURCES"
[ $# = 0 ] || inside "$UV" pip install --python "$TOOL/bin/python" --no-deps --no-build-isolation "$@" || exit
[ -z "$ENTER" ] || touch "$TOOL/.in-image"
works && touch "$TOOL/.complete"
