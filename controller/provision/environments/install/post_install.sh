# shellcheck shell=bash
# Runs the user's commands in the new version.
stage post_install "running the post-install commands"
(
    use_compilers
    # pip splits these two at spaces.
    export PIP_CONSTRAINT=file://${VERSION// /%20}/constraints.txt UV_PYTHON=$PREFIX/bin/python
    export UV_CONSTRAINT=$PIP_CONSTRAINT
    eval "set -- $SOURCE_FOLDERS"
    [ $# = 0 ] || export PIP_FIND_LINKS="${*// /%20}" PIP_NO_INDEX=1
    cd "$ROOT" && bash -ex "$JOB_FOLDER/post-install.sh"
) || exit
seal
