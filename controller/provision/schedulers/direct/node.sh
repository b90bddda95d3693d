# shellcheck shell=sh
section gpus
list_gpus
section slices
! have nvidia-smi || limited 20 nvidia-smi -L 2>/dev/null
section turns
live_turns
section name
uname -n
section message
cat /etc/motd /run/motd.dynamic /etc/motd.d/* /etc/issue.net 2>/dev/null
limited 20 bash -lc : 2>&1
section today
date +%Y-%m-%d
section logout
grep -hsE '^KillUserProcesses *= *(yes|true)' /etc/systemd/logind.conf /etc/systemd/logind.conf.d/*.conf
exit 0
