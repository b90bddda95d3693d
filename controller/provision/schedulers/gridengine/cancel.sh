# shellcheck shell=sh
# qdel kills at once. A supervisor that has seen the job's mark stops its program with TERM, so it gets time for that.
is_stopping() {
    for attempt in "$JOB_FOLDER"/attempt-* "$JOB_FOLDER"_*/attempt-*; do ! is_running "$attempt" || return 0; done
    return 1
}
waited=0
while [ -e "$JOB_FOLDER/cancelled" ] && [ ! -e "$JOB_FOLDER/command.sh" ] && is_stopping; do
    [ $((waited += 1)) -le 40 ] || break
    sleep 0.5
done
said=$(limited 60 qdel "$ID" 2>&1) || case $said in *"not exist"*) ;; *) fail "$said" ;; esac
