# shellcheck shell=sh
# shellcheck disable=SC2154  # $folder is set by the script before this one
# Swaps a job's code, unless it has started. It may also start in the instant between the two looks.
has_started() { grep -qs '^began=' "$folder"/attempt-*/notes "$folder"_*/attempt-*/notes; }

has_started || write_job_files || exit
section started
! has_started || echo yes
