# shellcheck shell=sh
# Tries each conda that the user may have, ours first. A purge can take files that `--version` never reads.
on_path=$(command -v conda)
for base in "$OURS" "${CONDA_EXE%/*/conda}" "${on_path%/*/conda}" \
    "$HOME/miniconda3" "$HOME/miniforge3" "$HOME/anaconda3" "$HOME/mambaforge"; do
    [ -n "$base" ] && [ -d "$base/conda-meta" ] && [ "$base" != "${last-}" ] || continue
    last=$base
    [ "$base" != "$OURS" ] || [ -e "$base/.complete" ] || continue # its install may be under way
    section "conda $base"
    [ "$base" != "$OURS" ] || limited 300 "$base/bin/python" -I -c "$CHECK" files >/dev/null || continue
    limited 60 "$base/bin/python" -IB -m conda --version 2>&1
done
