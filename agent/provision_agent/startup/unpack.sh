# shellcheck shell=bash
# unpack.sh APPTAINER FOLDER: makes FOLDER/sandbox from FOLDER/image.sif. Several nodes may do so at once.
echo "provision: $(uname -n) cannot mount the image, so it is unpacked"
work=$(mktemp -d "$2/part-XXXXXX") || exit
[ -e ~/.apptainer ] || made=~/.apptainer # by Apptainer, whatever it is told
trap 'chmod -R u+w "$work"; rm -rf "$work"; rmdir "${made-}" 2>/dev/null' EXIT
APPTAINER_TMPDIR=$work SINGULARITY_TMPDIR=$work "$1" --silent build --sandbox --fix-perms "$work/sandbox" "$2/image.sif" || exit
mv -T "$work/sandbox" "$2/sandbox" 2>/dev/null || [ -d "$2/sandbox" ]
