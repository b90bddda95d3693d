# shellcheck shell=sh disable=SC2016,SC2034
# login_sbatch WORDS: sets `said` and `status`. A job takes on the variables and limits of the shell that submits it,
# so that is a login shell, as it is for the user. What the profile prints is dropped.
login_sbatch() {
    said=$(
        export PROVISION_WORDS="$1" PROVISION_FROM="$PWD" PROVISION_SETUP="${SITE_SETUP-}"
        restore_environment
        PROVISION_SBATCH=$(command -v sbatch || echo sbatch)
        export PROVISION_SBATCH PROVISION_INHERITED_PATH="$PATH"
        limited 120 bash -lc '
            command -v "$PROVISION_SBATCH" || eval "$PROVISION_SETUP"
            eval "set -- \"\$PROVISION_SBATCH\" $PROVISION_WORDS"
            echo provision-sbatch
            cd "$PROVISION_FROM" || exit
            unset PROVISION_{WORDS,FROM,SETUP,SBATCH,SCRIPT} SBATCH_{WAIT,ARRAY_INX,GRES,EXPORT} "${!SBATCH_GPUS@}"
            exec "$@"' </dev/null 2>&1
    )
    status=$?
    said=${said#*provision-sbatch}
}
