#!/bin/sh
# boot.sh STATE NAME: becomes a host's init. The host sees this machine's programs, and none of its users or files.
set -eu
state=$1 name=$2
root=$state/hosts/$name/root
hostname "$name"
mount -t tmpfs -o mode=755 tmpfs "$root"
cd "$root"

for tree in etc usr bin sbin lib lib64; do
    if [ -L /$tree ]; then
        cp -P /$tree $tree
    elif [ -d /$tree ]; then
        mkdir -p $tree .layers/$tree/upper .layers/$tree/work
        mount -t overlay -o "lowerdir=/$tree,upperdir=$root/.layers/$tree/upper,workdir=$root/.layers/$tree/work" overlay $tree
    fi
done
mount -t tmpfs -o mode=755 tmpfs usr/local

mkdir -p proc sys dev/pts dev/shm tmp root run/sshd var/tmp var/log/lab var/lib var/spool .old
ln -s /run var/run
chmod 1777 tmp var/tmp dev/shm
mount -t proc proc proc
mount --rbind /sys sys
# With the group tty, as on any real host: an unprivileged sshd cannot give a terminal that group itself.
mount -t devpts -o newinstance,ptmxmode=666,gid=5,mode=620 devpts dev/pts
for device in null zero full random urandom tty; do
    touch dev/$device
    mount --bind /dev/$device dev/$device
done
ln -s pts/ptmx dev/ptmx
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin
ln -s fd/1 dev/stdout
ln -s fd/2 dev/stderr

share() { mkdir -p "$2" && mount --bind "$1" "$2"; }
share "$state/home" home
share "$state/scratch" scratch
share "$state/shared" srv/lab
share "$state/hosts/$name/log" var/log/lab
share "$state/hosts/$name/gpu" run/gpu

pivot_root . .old
cd /
umount -l /.old
touch /var/log/lab/booted
while :; do
    sleep infinity &
    wait || :
done
