# shellcheck shell=sh
use_slurm
section accounts
limited 20 sacctmgr -nP show associations user="$(id -un)" format=account,qos,defaultqos 2>/dev/null
section qos
limited 20 sacctmgr -nP show qos normal format=name 2>/dev/null
exit 0
