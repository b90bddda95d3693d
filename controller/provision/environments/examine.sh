# shellcheck shell=sh
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
cd / || exit
eval "set -- $PREFIXES"
for prefix; do
    prefix=$(expand_folder "$prefix") || exit
    section "examined $prefix"
    if [ -n "$AS_IT_IS" ]; then
        limited 600 "$prefix/bin/python" -B -c "$CHECK" as-it-is 2>&1
    else
        provision_drop_cuda_toolkits
        limited 600 "$prefix/bin/python" -IB -c "$CHECK" torchvision 2>&1
    fi
done
exit 0
