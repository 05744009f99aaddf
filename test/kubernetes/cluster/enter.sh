#!/bin/sh
# Makes the tests' own network fit for a node, and runs a command there. This is PID 1: with it, all else ends.
set -eu
export PATH="$PATH:/usr/sbin:/sbin" HOLDFAST_TEST_KUBERNETES=1
mount -t tmpfs tmpfs /dev/shm
echo 1 > /proc/sys/net/ipv4/ip_forward

trap : INT
status=0
"$@" || status=$?
# The node holds this lock until it has removed its cgroups and its folder, which no namespace takes with it.
flock /dev/shm true
exit $status
