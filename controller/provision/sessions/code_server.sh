# shellcheck shell=sh
# Says how code-server stands in a job. With PREFIX, first asks hold.sh to start the one that is installed there.
cd "$ATTEMPT" || exit
# A pattern reads the folder afresh, where NFS would remember that one name was missing.
exists() { [ -e "$1" ]; }
if [ -n "$PREFIX" ] && ! exists code-server.starte[d]; then
    rm -f code-server.ended
    write_file code-server.cjs "$LAUNCHER" && write_file code-server.request "$PREFIX" || exit
fi
section state
if exists code-server.ende[d]; then echo ended; elif exists service.jso[n]; then echo serving; fi
section log
tail -n 5 code-server.log 2>/dev/null || :
