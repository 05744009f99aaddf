# Runs as a service in the guest, and takes cases.mjs to each kind of place that a caller can be in.
cases="node /holdfast/test/limits/guest/cases.mjs"
insmod /overlay.ko
fallocate -l 400m /swap && chmod 600 /swap && mkswap -q /swap && swapon /swap
export HOME=/root

if [ -d /sys/fs/cgroup/memory ]; then
  $cases root limits
  runuser -l ada -c "$cases user refusedOnVersion1 pids"
  exit
fi

$cases root limits pause review
HOME=/home/ada setpriv --reuid=1000 --regid=1000 --clear-groups $cases "user with no manager" refusedWithNoManager pids
runuser -l ada -c "$cases user limits pause review leaveDetached"
# A manager that nothing keeps has stopped by the time another user's has come and gone.
runuser -l bob -c "$cases 'user with no cpu controller' refusedWithNoCpu"
while systemctl -q is-active user@1001.service; do sleep 0.1; done
HOME=/home/ada setpriv --reuid=1000 --regid=1000 --clear-groups $cases "user who has logged out" findDetached

in_service="systemd-run --quiet --wait --pipe --property=Delegate=yes"
$in_service --uid=bob $cases "user in a delegated service" limits < /dev/null | cat
container='mount -t tmpfs none /run && umount /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup && exec "$@"'
$in_service --uid=root unshare --cgroup --mount sh -c "$container" - $cases "root in a container" limits < /dev/null | cat

if grep -q holdfast.unit /proc/cmdline; then node /holdfast/test/limits/guest/service.mjs; fi

echo 3 > /proc/sys/kernel/yama/ptrace_scope
$cases "root where nothing may trace" pauseBySignal
