# shellcheck shell=sh
ids=$(each_copy "$JOB_FOLDER" "$INDEX") || fail "PBS does not answer"
for id in $ids; do
    is_waiting "$id"
    has_run=$?
    said=$(limited 60 qdel "$id" 2>&1) || case $said in *finished* | *"Unknown Job"*) ;; *) fail "$said" ;; esac
    # PBS does not release what waits for a job that was deleted before it ran, until it is told of that job again.
    [ $has_run != 0 ] || revise_dependents "$id"
done
