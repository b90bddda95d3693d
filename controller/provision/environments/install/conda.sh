# shellcheck shell=bash
# Installs conda in BASE, from INSTALLER or with MICROMAMBA. Nobody is asked to accept any channel's terms.
[ -e "$BASE/.complete" ] && "$BASE/bin/python" -I examine.py files >/dev/null && exit 0
# The cache is likely to be as damaged as what was made from it.
[ ! -e "$BASE" ] || rm -rf "$BASE" "$CACHE/micromamba"
trap '[ -e "$BASE/.complete" ] || rm -rf "$BASE"; rm -rf "$TMPDIR"' EXIT
unset PYTHONPATH PYTHONHOME LD_LIBRARY_PATH

if [ -n "$INSTALLER" ]; then
    stage download "downloading ${INSTALLER##*/}"
    download "$INSTALLER" "$TMPDIR/installer.sh" || exit
    [ -z "$SHA256" ] || [ "$(sha256_of "$TMPDIR/installer.sh")" = "$SHA256" ] ||
        fail "the installer does not match its published checksum"
    stage install "running ${INSTALLER##*/}"
    outside_home env -u CONDA_PKGS_DIRS bash "$TMPDIR/installer.sh" -b -p "$BASE" || exit
else
    stage install "installing conda with micromamba"
    # The empty compileall that outside_home puts on PYTHONPATH is for conda alone.
    # shellcheck disable=SC2034  # for the scripts after this one
    CONDA_COMMAND=(env -u PYTHONPATH CONDA_PKGS_DIRS="$CACHE/micromamba" "$MICROMAMBA" --root-prefix "$CACHE/micromamba")
    export MAMBA_LOG_BACKTRACE=0 # and no --quiet, under which it does not say why it failed
    conda_create "$BASE" conda.txt conda python=3.12 || exit
fi

printf 'channels:\n  - conda-forge\n' >"$BASE/.condarc"
"$BASE/bin/python" -I -m conda --version && touch "$BASE/.complete"
