# shellcheck shell=sh
use_qsub
read_queue "$@"
