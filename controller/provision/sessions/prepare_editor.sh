# shellcheck shell=sh
# On a job's node: installs the editor's shell, and says whether an sshd can run there.
write_file "$ATTEMPT/bash" "$EDITOR_SHELL" && chmod 700 "$ATTEMPT/bash" || exit
section node
echo "user=$(id -un)"
[ -r "/proc/$$/environ" ] || exit 0
for program in /usr/sbin/sshd /usr/local/sbin/sshd /sbin/sshd "$(command -v sshd)"; do
    case $program in /*) [ ! -x "$program" ] || { echo "sshd=$program" && break; } ;; esac
done
