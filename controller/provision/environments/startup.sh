# shellcheck shell=sh
# provision_add_startup PREFIX FILE: has that environment's Python run FILE as it starts, after every other .pth file.
provision_add_startup() {
    for provision_site in "$1"/lib/python3.*/site-packages; do
        [ ! -e "$provision_site/~provision.pth" ] && [ -r "$2" ] || continue
        provision_part=$provision_site/.provision-$(uname -n)-$$
        { cp "$2" "$provision_part" && mv -f "$provision_part" "$provision_site/_provision_startup.py" &&
            echo 'import _provision_startup; _provision_startup.install()' >"$provision_part" &&
            mv -f "$provision_part" "$provision_site/~provision.pth"; } 2>/dev/null || rm -f "$provision_part"
    done
    unset provision_site provision_part
}
