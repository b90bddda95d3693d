# shellcheck shell=sh
# Writes standard input into TARGET.part at an offset, so that sending a piece twice does no harm.
[ ! -f "$TARGET" ] || exit 0
make_private "${TARGET%/*}" || exit
said=$(dd of="$TARGET.part" bs=1048576 seek="$OFFSET_MIB" conv=notrunc 2>&1) || fail "$said"
[ -n "$SHA256" ] || exit 0
if [ "$(sha256_of "$TARGET.part")" = "$SHA256" ]; then
    # Another command may be sending the same file, and move it first.
    { chmod +x "$TARGET.part" && mv "$TARGET.part" "$TARGET"; } || [ -f "$TARGET" ]
else
    rm -f "$TARGET.part"
    [ -f "$TARGET" ] || { section damaged && echo yes; }
fi
