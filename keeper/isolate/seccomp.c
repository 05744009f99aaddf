#include "seccomp.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "../base/kernel.h"
#include "../base/util.h"
#include "../pod/socket-maker.h"
#include "../setuid/change.h"

// Offsets in the kernel's seccomp_data. An argument's low word comes first, and is all there is of an int.
#define CALL_NUMBER 0
#define ARCHITECTURE 4
#define ARGUMENT(index) (16 + 8 * (index))

#define LOAD(offset) {BPF_LOAD, 0, 0, offset}
#define ALLOW {BPF_RETURN, 0, 0, VERDICT_ALLOW}
#define NOTIFY {BPF_RETURN, 0, 0, VERDICT_NOTIFY}
#define FAIL(error) {BPF_RETURN, 0, 0, VERDICT_ERRNO | (error)}
// Each runs the `count` instructions after it if its condition holds, and skips them otherwise.
#define IF_EQUAL(value, count) {BPF_IF_EQUAL, 0, count, value}
#define UNLESS_EQUAL(value, count) {BPF_IF_EQUAL, count, 0, value}
#define IF_ABOVE(value, count) {BPF_IF_ABOVE, 0, count, value}
#define IF_ANY_BIT(bits, count) {BPF_IF_ANY_BIT, 0, count, bits}

#define REFUSE(call) IF_EQUAL(call, 1), FAIL(EPERM)
// For calls that programs fall back from when the kernel seems not to have them.
#define HIDE(call) IF_EQUAL(call, 1), FAIL(ENOSYS)
#define REFUSE_BITS(call, index, bits) IF_EQUAL(call, 4), LOAD(ARGUMENT(index)), IF_ANY_BIT(bits, 1), FAIL(EPERM), ALLOW
#define REFUSE_RANGE(first, last) IF_ABOVE((first) - 1, 2), {BPF_IF_ABOVE, 1, 0, last}, FAIL(EPERM)

#define NAMESPACE_FLAGS \
  (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP)
#define TIOCLINUX_REQUEST 0x541c
#define BTRFS_SNAPSHOT 0x50009401
#define BTRFS_SNAPSHOT_2 0x50009417
#define BTRFS_DROP_SUBVOLUME 0x5000940f
#define BTRFS_DROP_SUBVOLUME_2 0x5000943f
#define NETLINK_ROUTES 0
#define NETLINK_DIAGNOSTICS 4
// Every socket type past stream, datagram and raw has one of these.
#define RARE_SOCKET_TYPE_BITS 0xc
// No driver has this request, and no ioctl on a bad descriptor gives this error.
#define ARE_WE_CONFINED 0x68666278
#define CONFINED EOWNERDEAD

// A call that gets to the end of this is allowed.
static const struct filter_instruction box_filter[] = {
    // Other ABIs number their calls differently, and a newer call has not been judged. The x32 ABI counts as newer.
    LOAD(ARCHITECTURE), UNLESS_EQUAL(NATIVE_ARCHITECTURE, 1), FAIL(ENOSYS),
    LOAD(CALL_NUMBER), IF_ABOVE(NR_FUTEX_REQUEUE, 1), FAIL(ENOSYS),

    // Typing into a terminal, and making the kernel load a line discipline.
    IF_EQUAL(SYS_ioctl, 18), LOAD(ARGUMENT(1)), REFUSE(TIOCSTI), REFUSE(TIOCLINUX_REQUEST), REFUSE(TIOCSETD),
    // Btrfs lets an owner copy or delete a whole subvolume, with whatever the box's mounts cover or leave out of it.
    REFUSE(BTRFS_SNAPSHOT), REFUSE(BTRFS_SNAPSHOT_2), REFUSE(BTRFS_DROP_SUBVOLUME), REFUSE(BTRFS_DROP_SUBVOLUME_2),
    IF_EQUAL(ARE_WE_CONFINED, 1), FAIL(CONFINED), ALLOW,

    // Some families, such as AF_VSOCK, reach past the network namespace. The other families, types and protocols
    // that are left out are mostly modules to attack.
    IF_EQUAL(SYS_socketpair, 4), LOAD(ARGUMENT(0)), UNLESS_EQUAL(AF_UNIX, 1), FAIL(EAFNOSUPPORT), ALLOW,
    IF_EQUAL(SYS_socket, 23), LOAD(ARGUMENT(0)),
        IF_EQUAL(AF_UNIX, 1), ALLOW,
        IF_EQUAL(AF_NETLINK, 5), LOAD(ARGUMENT(2)),
            UNLESS_EQUAL(NETLINK_ROUTES, 2), UNLESS_EQUAL(NETLINK_DIAGNOSTICS, 1), FAIL(EPROTONOSUPPORT), ALLOW,
        UNLESS_EQUAL(AF_INET, 2), UNLESS_EQUAL(AF_INET6, 1), FAIL(EAFNOSUPPORT),
        LOAD(ARGUMENT(1)), IF_ANY_BIT(RARE_SOCKET_TYPE_BITS, 1), FAIL(EPROTONOSUPPORT),
        LOAD(ARGUMENT(2)), UNLESS_EQUAL(0, 5), UNLESS_EQUAL(IPPROTO_TCP, 4), UNLESS_EQUAL(IPPROTO_UDP, 3),
            UNLESS_EQUAL(IPPROTO_ICMP, 2), UNLESS_EQUAL(IPPROTO_ICMPV6, 1), FAIL(EPROTONOSUPPORT), ALLOW,

    // The keeper carries the connections that the policy allows. An address of a Unix socket's size is spared the trip.
    IF_EQUAL(SYS_connect, 6), LOAD(ARGUMENT(3)), UNLESS_EQUAL(UNWATCHED, 3),
        LOAD(ARGUMENT(2)), UNLESS_EQUAL(sizeof(struct sockaddr_un), 1), NOTIFY, ALLOW,

    // These hold a pipe's lock while they wait on a socket, and the keeper at its other end would hang past any
    // signal. An offset makes sendfile safe, as only a file has one. On EINVAL, programs copy the bytes themselves.
    IF_EQUAL(SYS_splice, 1), FAIL(EINVAL),
    IF_EQUAL(SYS_sendfile, 6), LOAD(ARGUMENT(2)), IF_EQUAL(0, 3), LOAD(ARGUMENT(2) + 4), IF_EQUAL(0, 1), FAIL(EINVAL),
    ALLOW,
    // The keeper's limits: the kernel checks only the ids for this.
    IF_EQUAL(SYS_prlimit64, 4), LOAD(ARGUMENT(0)), REFUSE(1), ALLOW,

    // Namespaces. The flags of clone3 are in memory, which a filter cannot read.
    REFUSE_BITS(SYS_clone, 0, NAMESPACE_FLAGS), REFUSE_BITS(SYS_unshare, 0, NAMESPACE_FLAGS),
    HIDE(NR_CLONE3), REFUSE(SYS_setns),

    REFUSE(SYS_mount), REFUSE(SYS_umount2), REFUSE(SYS_pivot_root), REFUSE(NR_MOUNT_SETATTR),
    // io_uring's three calls, and the mount calls from open_tree to fspick, have consecutive numbers.
    REFUSE_RANGE(NR_IO_URING_SETUP, NR_FSPICK),

    REFUSE(SYS_bpf), REFUSE(SYS_perf_event_open), REFUSE(SYS_userfaultfd), REFUSE(SYS_fanotify_init),
    REFUSE(SYS_keyctl), REFUSE(SYS_add_key), REFUSE(SYS_request_key),
    REFUSE(SYS_init_module), REFUSE(SYS_finit_module), REFUSE(SYS_delete_module),
    REFUSE(SYS_kexec_load), REFUSE(SYS_kexec_file_load), REFUSE(SYS_reboot), REFUSE(SYS_syslog),
    REFUSE(SYS_swapon), REFUSE(SYS_swapoff), REFUSE(SYS_acct), REFUSE(SYS_quotactl), REFUSE(NR_QUOTACTL_FD),
    REFUSE(SYS_open_by_handle_at), REFUSE(SYS_migrate_pages), REFUSE(SYS_move_pages),
#ifdef __x86_64__
    REFUSE(SYS_iopl), REFUSE(SYS_ioperm), REFUSE(SYS_modify_ldt), REFUSE(SYS_uselib),
#endif
};

// In a Pod this comes before `box_filter`, which judges whatever gets to its end.
static const struct filter_instruction pod_filter[] = {
    LOAD(ARCHITECTURE), UNLESS_EQUAL(NATIVE_ARCHITECTURE, 1), FAIL(ENOSYS),
    LOAD(CALL_NUMBER), IF_EQUAL(SYS_bind, 1), NOTIFY, IF_EQUAL(SYS_listen, 1), NOTIFY,
    IF_EQUAL(SYS_socket, 5), LOAD(ARGUMENT(0)), IF_EQUAL(AF_INET, 1), NOTIFY, IF_EQUAL(AF_INET6, 1), FAIL(EAFNOSUPPORT),
    LOAD(CALL_NUMBER), IF_EQUAL(SYS_sendto, 3), LOAD(ARGUMENT(5)), IF_EQUAL(sizeof(struct sockaddr_in), 1), NOTIFY,
};
#define REFUSE_LIMITS_OF(thread) LOAD(CALL_NUMBER), IF_EQUAL(SYS_prlimit64, 3), LOAD(ARGUMENT(0)), REFUSE(thread)
#define LIMITS_INSTRUCTIONS 5

#define SETUID_BITS (S_ISUID | S_ISGID)
#define CREATING_FLAGS (O_CREAT | (O_TMPFILE & ~O_DIRECTORY))
// An open's mode is arbitrary unless it creates a file.
#define REFUSE_SETUID_OPEN(call, flags_index) \
  IF_EQUAL(call, 6), LOAD(ARGUMENT(flags_index)), IF_ANY_BIT(CREATING_FLAGS, 3), LOAD(ARGUMENT(flags_index + 1)), \
      IF_ANY_BIT(SETUID_BITS, 1), FAIL(EPERM), ALLOW

// What follows the index is the verdict.
#define IF_SETUID(call, index, ...) \
  IF_EQUAL(call, 4), LOAD(ARGUMENT(index)), IF_ANY_BIT(SETUID_BITS, 1), __VA_ARGS__, ALLOW
#ifdef __x86_64__
#define IF_OTHER_CHMOD(...) \
  IF_SETUID(SYS_fchmod, 1, __VA_ARGS__), IF_SETUID(NR_FCHMODAT2, 2, __VA_ARGS__), IF_SETUID(SYS_chmod, 1, __VA_ARGS__)
#else
#define IF_OTHER_CHMOD(...) IF_SETUID(SYS_fchmod, 1, __VA_ARGS__), IF_SETUID(NR_FCHMODAT2, 2, __VA_ARGS__)
#endif

// These continue `box_filter`. The keeper makes such a change itself, by a call that it marks so as not to be stopped.
static const struct filter_instruction reported_modes[] = {
    IF_EQUAL(SYS_fchmodat, 6), LOAD(ARGUMENT(3)), UNLESS_EQUAL(UNWATCHED, 3),
        LOAD(ARGUMENT(2)), IF_ANY_BIT(SETUID_BITS, 1), NOTIFY, ALLOW,
    IF_OTHER_CHMOD(NOTIFY),
};

// A command's filter goes on top of `box_filter`, which has already turned other ABIs away. It is this, and one of
// the two that follow.
static const struct filter_instruction no_setuid_files[] = {
    LOAD(CALL_NUMBER),
    REFUSE_SETUID_OPEN(SYS_openat, 2), HIDE(NR_OPENAT2), REFUSE_BITS(SYS_mknodat, 2, SETUID_BITS),
#ifdef __x86_64__
    REFUSE_SETUID_OPEN(SYS_open, 1), REFUSE_BITS(SYS_creat, 1, SETUID_BITS), REFUSE_BITS(SYS_mknod, 1, SETUID_BITS),
#endif
};
static const struct filter_instruction refused_modes[] = {
    REFUSE_BITS(SYS_fchmodat, 2, SETUID_BITS), IF_OTHER_CHMOD(FAIL(EPERM)),
};
// A refusal outranks all else that filters say, so a program that copies the keeper's mark gets no further for it.
static const struct filter_instruction refused_mark[] = {
    IF_EQUAL(SYS_fchmodat, 6), LOAD(ARGUMENT(3)), IF_EQUAL(UNWATCHED, 3),
        LOAD(ARGUMENT(2)), IF_ANY_BIT(SETUID_BITS, 1), FAIL(EPERM), ALLOW,
};

struct filter {
  struct filter_instruction
      instructions[COUNT(pod_filter) + LIMITS_INSTRUCTIONS + COUNT(box_filter) + COUNT(reported_modes) + 1];
  size_t count;
};

#define ADD(filter, part) add(filter, part, COUNT(part))

static bool modes_are_reported;

static void add(struct filter *filter, const struct filter_instruction *part, size_t count) {
  memcpy(filter->instructions + filter->count, part, count * sizeof *part);
  filter->count += count;
}

// Without the speculation flag, kernels before 5.16 slow every filtered process with barriers.
static int install(struct filter *filter, unsigned flags) {
  filter->instructions[filter->count] = (struct filter_instruction)ALLOW;
  struct filter_program program = {.length = (unsigned short)(filter->count + 1), .instructions = filter->instructions};
  return (int)syscall(SYS_seccomp, SECCOMP_SET_FILTER, SECCOMP_KEEP_SPECULATION | flags, &program);
}

bool seccomp_is_confined(void) { return ioctl(-1, ARE_WE_CONFINED) < 0 && errno == CONFINED; }

static void allow_unreported(struct filter *filter) {
  for (size_t i = 0; i < filter->count; i++) {
    struct filter_instruction *each = &filter->instructions[i];
    if (each->code == BPF_RETURN && each->operand == VERDICT_NOTIFY) each->operand = VERDICT_ALLOW;
  }
}

static bool install_without_notices(struct filter *filter) {
  allow_unreported(filter);
  return install(filter, 0) == 0;
}

static int install_listened(struct filter *filter) {
  int notices = install(filter, SECCOMP_WITH_LISTENER | SECCOMP_WAIT_KILLABLY);
  // Before Linux 5.19 any signal ends a program's wait for its answer.
  return notices < 0 && errno == EINVAL ? install(filter, SECCOMP_WITH_LISTENER) : notices;
}

static bool install_with_notices(struct filter *filter, int *notices) {
  if (setuid_has_places()) ADD(filter, reported_modes);
  *notices = install_listened(filter);
  modes_are_reported = *notices >= 0 && setuid_has_places();
  // A process has one listener at most, and some container runtimes have taken it. Such a box has no way out.
  return *notices >= 0 || (errno == EBUSY && install_without_notices(filter));
}

bool seccomp_confine(int *notices) {
  struct filter filter = {0};
  ADD(&filter, box_filter);
  return install_with_notices(&filter, notices);
}

// With no listener to be had it fails, since the box would then have the Pod's own network.
bool seccomp_confine_pod(int *notices) {
  // Any thread's id stands for its process.
  const struct filter_instruction limits[LIMITS_INSTRUCTIONS] = {REFUSE_LIMITS_OF((uint32_t)socket_maker_id())};
  struct filter filter = {0};
  ADD(&filter, pod_filter);
  ADD(&filter, limits);
  ADD(&filter, box_filter);
  return (*notices = install_listened(&filter)) >= 0;
}

bool seccomp_confine_helper(int *notices) {
  struct filter filter = {0};
  ADD(&filter, box_filter);
  allow_unreported(&filter);
  return notices ? install_with_notices(&filter, notices) : install(&filter, 0) == 0;
}

bool seccomp_forbid_setuid_files(void) {
  struct filter filter = {0};
  ADD(&filter, no_setuid_files);
  if (modes_are_reported) ADD(&filter, refused_mark);
  else ADD(&filter, refused_modes);
  return install(&filter, 0) == 0;
}
