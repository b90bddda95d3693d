# shellcheck shell=sh
# shellcheck disable=SC2154  # $folder is set by the script before this one
# Waits until a job on a bare node has taken its place, so that the next submit sees it there.
waited=0
until grep -qsE '^(waiting|began)=' "$folder/attempt-0/notes" || [ $((waited += 1)) -gt 100 ]; do sleep 0.1; done
