# shellcheck shell=bash
# Through the activation script, so that the proof covers what the user's own jobs will do.
export PROVISION_ENV_VERSION=$VERSION
# shellcheck source=/dev/null
. "$ACTIVATE" || exit
[ "$DEVICE" = cuda ] || export CUDA_VISIBLE_DEVICES=
python "$JOB_FOLDER/proof.py" "$DEVICE"
