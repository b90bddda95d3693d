# shellcheck shell=sh
# added_to VERSION: the packages that were installed in it after it was built, as NAME-RELEASE.dist-info.
added_to() {
    find "$1"/env/lib/python3.*/site-packages -maxdepth 1 -name '*.dist-info' -newer "$1/record.json" 2>/dev/null || :
}
