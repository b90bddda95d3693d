# shellcheck shell=sh
# On a job's node: installs the editor's shell, and says whether an sshd can run there.
# Were it called bash, VS Code would start the system's bash in its place.
write_file "$ATTEMPT/job-shell" "$EDITOR_SHELL" && chmod 700 "$ATTEMPT/job-shell" || exit
section node
echo "user=$(id -un)"
[ -r "/proc/$$/environ" ] || exit 0
for program in /usr/sbin/sshd /usr/local/sbin/sshd /sbin/sshd "$(command -v sshd)"; do
    case $program in /*) [ ! -x "$program" ] || { echo "sshd=$program" && break; } ;; esac
done
