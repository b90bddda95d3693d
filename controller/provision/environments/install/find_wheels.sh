# shellcheck shell=sh
eval "set -- $KEYS"
for key; do ! is_built "$ROOT/wheels/$key" || echo "$key"; done
! have c++ || echo compiler
