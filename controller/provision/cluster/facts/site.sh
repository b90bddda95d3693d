# shellcheck shell=sh
# shellcheck disable=SC2154  # root.sh sets $root
# Everything about a site that can be read from the login node. Changes nothing.

section facts
user=$(id -un)
echo "user=$user"
echo "home=$HOME"
echo "python=$(python3 -V 2>/dev/null | sed -n -E 's/^Python ([0-9]+[.][0-9]+).*/\1/p')"
echo "git=$(command -v git)"
echo "pip_index=${UV_DEFAULT_INDEX:-${PIP_INDEX_URL:-$(
    sed -n 's/^ *index[-_]url *= *//p' /etc/pip.conf "$HOME/.pip/pip.conf" "$HOME/.config/pip/pip.conf" 2>/dev/null |
        tail -n 1
)}}"
echo "agent=$(readlink "$root/agent/current")"
echo "agent_files=$(find "$root/agent/current/" -name '*.py' -size +0 2>/dev/null | wc -l)"

volume=$root
while [ ! -d "$volume" ]; do volume=$(dirname "$volume"); done
echo "volume=$volume"
[ ! -w "$volume" ] || echo writable=yes
echo "exposed=$(find "$root/" -prune \( -perm -002 -o ! -user "$user" ! -user 0 \) 2>/dev/null)"
section df-blocks
limited 20 df -Pk "$volume" 2>/dev/null
section df-inodes
[ "$(uname -s)" != Linux ] || limited 20 df -Pi "$volume" 2>/dev/null
section quota
! have quota || limited 10 quota -w 2>/dev/null
! have lfs || limited 10 lfs quota -q -u "$user" "$volume" 2>/dev/null

section cloned
eval "set -- $REPOS"
for repo; do [ ! -e "$(expand_folder "$repo")/.git" ] || printf '%s\n' "$repo"; done
section bashrc
grep '# added by provision$' "$HOME/.bashrc" 2>/dev/null

section excluded
(cd "$root/excluded" && grep -aH "" -- *) 2>/dev/null

section node
describe_node

for env in "$root"/envs/*/; do
    name=${env%/} && name=${name##*/}
    for file in selection.json choices.json image.json by-gpu activate; do
        section "env-file $name/$file"
        [ ! -e "$env$file" ] || cat "$env$file" 2>/dev/null
    done
    section "env-file $name/current"
    readlink "${env}current"
    for version in "$env"versions/*/; do
        [ -d "$version" ] || continue
        version=${version%/}
        section "version $name/${version##*/}"
        cat "$version/record.json" 2>/dev/null
        section "added $name/${version##*/}"
        added_to "$version"
    done
done
:
