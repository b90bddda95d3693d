# shellcheck shell=sh
# Becomes the Python program in MODULES. It travels in a variable, which other users cannot list.
set -- "$ROOT" # the profile may export a ROOT of its own
[ -z "$NEEDS_LOGIN_SHELL" ] || load_login_environment "$SITE_SETUP" 2>/dev/null
root=$(expand_folder "$1" 2>/dev/null)
[ -z "$root" ] || [ -n "$READ_ONLY" ] || make_private "$root/projects" 2>/dev/null
python=$(find_python "$root" 6) || { load_login_environment "$SITE_SETUP" 2>/dev/null; python=$(find_python "$root" 6); } ||
    fail "there is no Python 3.6 or later"
set -- "$python" "$READY"
export PROVISION_HELPER="$MODULES"
[ -n "${login_output-}" ] || restore_environment
exec "$1" -ISc '
import json, os, sys, types
for name, source in json.loads(os.environ.pop("PROVISION_HELPER")):
    module = sys.modules[name] = types.ModuleType(name)
    exec(source, module.__dict__)
os.write(1, sys.argv[1].encode())
module.main()' "$2"
