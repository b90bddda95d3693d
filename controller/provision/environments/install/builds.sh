# shellcheck shell=bash
# Packages that are built from source. BUILDS holds pairs of a key and a name; a key's wheel is built once.

each_build() {
    local step=$1
    eval "set -- $BUILDS"
    while [ $# -gt 0 ]; do
        key=$1 name=$2 built=$ROOT/wheels/$1
        "$step"
        shift 2
    done
}

# Beside the environment, not in it, and here, since a compute node may have no internet.
add_build_tools() {
    ! is_built "$built" || return 0
    stage "build $name" "installing what builds $name"
    rm -rf "$built" && make_private "$built" && cp "$JOB_FOLDER/record.json" "$built/for.json" || exit
    [ ! -f "tools-$key.txt" ] || install ${OFFLINE:+--offline --no-index} --target "$built/tools" --requirements "tools-$key.txt"
}

build_wheel() {
    ! is_built "$built" || return 0
    rm -f "$built"/*.whl
    stage "build $name" "building $name"
    (
        export PATH=$built/tools/bin:$PREFIX/bin:$PATH PYTHONPATH=$built/tools${PYTHONPATH:+:$PYTHONPATH}
        "$PREFIX/bin/python" "$JOB_FOLDER/build_package.py" build "$built"
    ) || exit
    rm -rf "$built/tools" && touch "$built/.complete" && count_files "$built" >"$built/.complete"
}

install_wheel() {
    stage "build $name" "installing $name"
    local again=(--reinstall)
    [ -z "${is_copy-}" ] || again=() # a copy has had them taken out
    install --offline --no-index --no-deps "${again[@]}" "$built"/*.whl
    "$PREFIX/bin/python" -I "$JOB_FOLDER/build_package.py" adopt "$built" || exit
}

# Where only its wheel says what it needs.
add_its_needs() {
    case " $DYNAMIC " in *" $key "*) ;; *) return 0 ;; esac
    stage requirements "installing what $name needs"
    cp "$VERSION/constraints.txt" constraints.txt
    install ${OFFLINE:+--offline --no-index} --constraints constraints.txt "$built"/*.whl
}

# With a CUDA toolkit that matches its torch. There is no GPU here for a build to ask.
use_compilers() {
    export PATH=$PREFIX/bin:$PATH MAX_JOBS=${JOB_CPUS:-2}
    [ -z "$ARCHITECTURES" ] || export TORCH_CUDA_ARCH_LIST=$ARCHITECTURES FORCE_CUDA=1
    [ -d "$VERSION/cuda" ] || return 0
    export PATH=$PREFIX/bin:$VERSION/cuda/bin:$PATH
    CC=$(echo "$VERSION"/cuda/bin/*-conda-linux-gnu-gcc) CXX=$(echo "$VERSION"/cuda/bin/*-conda-linux-gnu-g++)
    export CC CXX
    [ -x "$VERSION/cuda/bin/nvcc" ] || return 0
    local toolkit
    toolkit=$(echo "$VERSION"/cuda/targets/*-linux)
    export CUDA_HOME=$VERSION/cuda CPATH=$toolkit/include${CPATH:+:$CPATH}
    export LIBRARY_PATH=$toolkit/lib:$toolkit/lib/stubs${LIBRARY_PATH:+:$LIBRARY_PATH}
}
