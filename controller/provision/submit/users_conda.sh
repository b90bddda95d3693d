# shellcheck shell=sh disable=SC1091
# The script counts on the conda of the interactive shell that it used to be submitted from.
for provision_conda in "$(bash -ic 'echo; echo "${CONDA_EXE%/bin/conda}"' 2>/dev/null | tail -n 1)" \
    ~/miniconda3 ~/miniforge3 ~/anaconda3 ~/mambaforge "$PROVISION_ROOT/conda-base"; do
    [ -r "$provision_conda/etc/profile.d/conda.sh" ] || continue
    . "$provision_conda/etc/profile.d/conda.sh"
    PATH=$PATH:$provision_conda/bin
    break
done
