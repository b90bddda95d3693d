# shellcheck shell=sh
read_queue
