# shellcheck shell=sh
# A CUDA module's libraries would be loaded in place of the wheel's. The driver's own folder has to stay.
provision_drop_cuda_toolkits() {
    provision_kept='' provision_rest=${LD_LIBRARY_PATH-}:
    while [ -n "$provision_rest" ]; do
        provision_entry=${provision_rest%%:*} provision_rest=${provision_rest#*:}
        [ -n "$provision_entry" ] || continue
        if [ -e "$provision_entry/libcuda.so.1" ] ||
            ! find "$provision_entry/" -maxdepth 1 -name 'lib*.so*' 2>/dev/null |
            grep -E '/lib(cuda|cudart|nvJitLink|cublas|cudnn|nccl|cupti)\.so' >/dev/null; then
            provision_kept=${provision_kept:+$provision_kept:}$provision_entry
        fi
    done
    if [ -n "$provision_kept" ]; then export LD_LIBRARY_PATH="$provision_kept"; else unset LD_LIBRARY_PATH; fi
    unset provision_kept provision_rest provision_entry
}
