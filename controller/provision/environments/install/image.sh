# shellcheck shell=bash
# Makes FOLDER hold the image, from FILE, UPLOADED, PARTS or PULL, and reports what is in it.
eval "${PROVISION_SECRETS-}"
unset PROVISION_SECRETS
[ -z "$MODULE" ] || module load "$MODULE" || exit
export PATH=${APPTAINER%/*}:$PATH
for tool in APPTAINER SINGULARITY; do
    export "${tool}_CACHEDIR=$CACHE/other/images" "${tool}_TMPDIR=$TMPDIR" "${tool}_CONFIGDIR=$TMPDIR/config"
done
make_private "$FOLDER" && cp record.json "$FOLDER/for.json" || exit
trap 'chmod -R u+w "$TMPDIR" 2>/dev/null; rm -rf "$TMPDIR" "$FOLDER/part.sif"' EXIT

# shellcheck disable=SC2120  # it sets its own arguments
fetch() {
    stage pull "fetching the image"
    if [ -n "${FILE-}" ]; then # a hard link keeps it for queued jobs, should it be replaced
        ln -L "$FILE" "$FOLDER/part.sif" 2>/dev/null || ln -s "$FILE" "$FOLDER/part.sif"
    elif [ -n "${UPLOADED-}" ]; then
        mv "$UPLOADED" "$FOLDER/part.sif"
    elif [ -n "${PARTS-}" ]; then
        eval "set -- $PARTS"
        mkdir "$TMPDIR/parts" && ln -s "$@" "$JOB_FOLDER/manifest.json" "$TMPDIR/parts/" &&
            (cd "$TMPDIR/parts" && tar -chf ../image.tar -- *) &&
            (cd "$TMPDIR" && "$APPTAINER" build "$FOLDER/part.sif" docker-archive:image.tar)
    else
        make_private "$TMPDIR/config"
        if [ -n "${IS_ANONYMOUS-}" ]; then
            unset {APPTAINER_,SINGULARITY_,}DOCKER_{USERNAME,PASSWORD}
        else # with its configuration moved, Apptainer finds no saved login, not even Docker's
            for saved in ~/.docker/config.json ~/.{singularity,apptainer}/docker-config.json; do
                [ ! -e "$saved" ] || cat "$saved" >"$TMPDIR/config/docker-config.json"
            done
        fi
        "$APPTAINER" pull ${IS_PLAIN:+--no-https} "$FOLDER/part.sif" "$PULL"
    fi && mv "$FOLDER/part.sif" "$FOLDER/image.sif"
}

inside() { "$APPTAINER" --silent exec --cleanenv --no-home --pwd / "$image" "$@" </dev/null; }

rm -rf "$FOLDER/part.sif"
[ -e "$FOLDER/image.sif" ] || [ -d "$FOLDER/sandbox" ] || fetch || exit
stage start "starting it"
image=$FOLDER/image.sif
if [ -d "$FOLDER/sandbox" ] || ! inside env >"$TMPDIR/variables"; then
    image=$FOLDER/sandbox
    [ -d "$image" ] || bash unpack.sh "$APPTAINER" "$FOLDER" || exit
    inside env >"$TMPDIR/variables" || { rm -rf "$image" && exit 1; }
fi
stage examine "looking for torch in it"
# shellcheck disable=SC2016
python=$(inside sh -c 'command -v python || command -v python3' 2>/dev/null)
make_private "$FOLDER/bin" || exit
# For a script that has to stay outside, since it calls the scheduler.
# shellcheck disable=SC2016
programs=$([ -z "$python" ] || inside sh -c 'for each in "${0%/*}"/* /usr/local/bin/*; do
    case ${each##*/} in python*) echo "${each##*/}" ;; *) ! head -n 1 "$each" | grep -q "^#!.*python" || echo "${each##*/}" ;; esac
done' "$python" 2>/dev/null)
for name in $(printf '%s\n' "$programs" | grep -E '^[[:alnum:]][[:alnum:]._-]*$') ${python:+python python3}; do
    target=$name
    case $name in python | python3) target=$python ;; esac
    # shellcheck disable=SC2016
    printf '#!/bin/bash\n[ -n "${PROVISION_ENTER-}" ] || . %q || exit\nexec "$PROVISION_ENTER" %q "$@"\n' "$ACTIVATE" "$target" >"$FOLDER/bin/$name"
    chmod +x "$FOLDER/bin/$name"
done
{
    printf '%s\n' "image=$image" "python=$python"
    grep '^PYTHONPATH=' "$TMPDIR/variables"
    [ -z "$python" ] || OMP_NUM_THREADS=1 inside "$python" -sB -c "$(cat examine.py)" as-it-is 2>&1 | tail -n 5
} >"$TMPDIR/report"
cp "$TMPDIR/report" "$PROVISION_RESULT"
