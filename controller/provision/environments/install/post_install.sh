# shellcheck shell=bash
# Runs the user's commands in the new version, with a CUDA toolkit that matches its torch.
stage post_install "running the post-install commands"
(
    export PATH=$PREFIX/bin:$PATH MAX_JOBS=${JOB_CPUS:-2}
    # pip splits these two at spaces.
    export PIP_CONSTRAINT=file://${VERSION// /%20}/constraints.txt UV_PYTHON=$PREFIX/bin/python
    export UV_CONSTRAINT=$PIP_CONSTRAINT
    eval "set -- $SOURCE_FOLDERS"
    [ $# = 0 ] || export PIP_FIND_LINKS="${*// /%20}" PIP_NO_INDEX=1
    # There is no GPU here for a build to ask.
    [ -z "$ARCHITECTURES" ] || export TORCH_CUDA_ARCH_LIST=$ARCHITECTURES FORCE_CUDA=1
    if [ -d "$VERSION/cuda" ]; then
        toolkit=$(echo "$VERSION"/cuda/targets/*-linux)
        export CUDA_HOME=$VERSION/cuda PATH=$PREFIX/bin:$VERSION/cuda/bin:$PATH
        export CPATH=$toolkit/include${CPATH:+:$CPATH} LIBRARY_PATH=$toolkit/lib:$toolkit/lib/stubs${LIBRARY_PATH:+:$LIBRARY_PATH}
        CC=$(echo "$CUDA_HOME"/bin/*-conda-linux-gnu-gcc) CXX=$(echo "$CUDA_HOME"/bin/*-conda-linux-gnu-g++)
        export CC CXX
    fi
    cd "$ROOT" && bash -ex "$JOB_FOLDER/post-install.sh"
) || exit
seal
