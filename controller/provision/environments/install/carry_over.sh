# shellcheck shell=bash
# Gives the version NEW what was installed by hand in OLD. What fails is found by looking again.
eval "set -- $CONDA_SPECS"
[ $# = 0 ] || outside_home "${CONDA_COMMAND[@]}" install --yes --quiet --freeze-installed --prefix "$NEW" \
    --override-channels --channel "$CHANNEL" "$@"
"$NEW/bin/python" -I carry_over.py copy "$OLD" "$NEW" || exit
# What they need, and the old requirements used to bring.
eval "set -- $PACKAGES"
[ $# = 0 ] || [ ! -x "$NEW/bin/uv" ] ||
    "$NEW/bin/uv" pip install --python "$NEW/bin/python" --constraints "${NEW%/env}/constraints.txt" "$@"
exit 0
