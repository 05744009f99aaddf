# sshd.sh FOLDER: run as PID 1 of new namespaces. It makes them a machine with one user, and becomes its sshd.
set -eu
cd "$1"
mount -t tmpfs -o mode=755 tmpfs /run
mount -t tmpfs -o mode=755 tmpfs /home
mount -t devpts -o newinstance,ptmxmode=666 devpts /dev/pts
mount --bind /dev/pts/ptmx /dev/ptmx
mount --bind passwd /etc/passwd
mount --bind group /etc/group
mkdir /run/sshd
cp -r home /home/dev
# Its parent now sets up the network, if it has one of its own.
echo made
read -r _
# A user who is not root has had capabilities until here, and the logins must have none.
exec setpriv --inh-caps=-all --ambient-caps=-all /usr/sbin/sshd -D -e -f "$1/sshd_config"
