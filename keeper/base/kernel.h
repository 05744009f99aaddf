// The parts of Linux's interface that libc headers lack or disagree on. Spelling them out here lets the keeper
// build against glibc or musl of any age, with no kernel headers.
#pragma once

#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

// Calls from 424 up have one number on every architecture.
enum {
  NR_PIDFD_SEND_SIGNAL = 424,
  NR_IO_URING_SETUP = 425,
  NR_OPEN_TREE = 428,
  NR_MOVE_MOUNT = 429,
  NR_FSOPEN = 430,
  NR_FSCONFIG = 431,
  NR_FSMOUNT = 432,
  NR_FSPICK = 433,
  NR_PIDFD_OPEN = 434,
  NR_CLONE3 = 435,
  NR_CLOSE_RANGE = 436,
  NR_OPENAT2 = 437,
  NR_PIDFD_GETFD = 438,
  NR_MOUNT_SETATTR = 442,
  NR_QUOTACTL_FD = 443,
  NR_LANDLOCK_CREATE_RULESET = 444,
  NR_LANDLOCK_ADD_RULE = 445,
  NR_LANDLOCK_RESTRICT_SELF = 446,
  NR_FCHMODAT2 = 452,
  NR_FUTEX_REQUEUE = 456,
};

struct open_request {
  uint64_t flags, mode, resolve;
};
enum { STAY_ON_MOUNT = 0x01, NO_MAGIC_LINKS = 0x02, NO_SYMLINKS = 0x04, STAY_IN_ROOT = 0x10 };

// Of the kernel's statx, only what is used here.
struct file_status {
  uint32_t known, block_size;
  uint64_t attributes, unused[16];
  uint64_t mount, rest[13];
};
enum { IS_MOUNT_ROOT = 0x2000 };
enum { PROC_FILESYSTEM = 0x9fa0, TERMINAL_FILESYSTEM = 0x1cd1 };

struct mount_request {
  uint64_t set, clear, propagation, user_namespace_fd;
};
enum { ATTR_READ_ONLY = 0x1, ATTR_NO_SUID = 0x2, ATTR_NO_DEVICES = 0x4, ATTR_ID_MAPPED = 0x100000 };
enum { TREE_CLONE = 0x1, TREE_RECURSIVE = 0x8000 };
enum { MOVE_FROM_FD = 0x04, MOVE_TO_FD = 0x40 };
enum { RENAME_IF_FREE = 1 };
enum { NEW_CLOSE_ON_EXEC = 1, CONFIG_FLAG = 0, CONFIG_TEXT = 1, CONFIG_CREATE = 6 };

struct loop_status {
  uint64_t device, inode, special_device, offset, size_limit;
  uint32_t number, cipher, key_size, flags;
  uint8_t names_and_key[160];
  uint64_t cipher_state[2];
};
struct loop_setup {
  uint32_t fd, block_size;
  struct loop_status status;
  uint64_t reserved[8];
};
enum { LOOP_READ_STATUS = 0x4c05, LOOP_SET_UP = 0x4c0a, LOOP_FIND_FREE = 0x4c82 };
enum { LOOP_GO_WHEN_UNUSED = 4, LOOP_READ_DIRECTLY = 16 };

enum { CAPABILITY_ABI = 0x20080522 };
// Secure bits. The first comes with its lock.
enum { ROOT_IS_NOT_SPECIAL = 3, KEEP_CAPABILITIES_OVER_SETUID = 4 };
struct capability_header {
  uint32_t version;
  int pid;
};
struct capability_words {
  uint32_t effective, permitted, inheritable;
};

struct filter_instruction {
  uint16_t code;
  uint8_t if_true, if_false;
  uint32_t operand;
};
struct filter_program {
  unsigned short length;
  const struct filter_instruction *instructions;
};
enum { BPF_LOAD = 0x20, BPF_IF_EQUAL = 0x15, BPF_IF_ABOVE = 0x25, BPF_IF_ANY_BIT = 0x45, BPF_RETURN = 0x06 };
// For a filter on a socket: where it loads the index of a packet's interface from.
#define PACKET_INTERFACE 0xfffff008U
enum { SOCKET_ATTACH_FILTER = 26, SOCKET_LOCK_FILTER = 44, SOCKET_BIND_TO_INDEX = 62 };
enum { SECCOMP_SET_FILTER = 1, SECCOMP_KEEP_SPECULATION = 4, SECCOMP_WITH_LISTENER = 8, SECCOMP_WAIT_KILLABLY = 32 };
enum { VERDICT_ALLOW = 0x7fff0000, VERDICT_NOTIFY = 0x7fc00000, VERDICT_ERRNO = 0x00050000 };

struct seccomp_notice {
  uint64_t id;
  uint32_t thread, flags, call, architecture;
  uint64_t instruction, arguments[6];
};
struct seccomp_answer {
  uint64_t id;
  int64_t value;
  int32_t error;
  uint32_t flags;
};
struct seccomp_gift {
  uint64_t id;
  uint32_t flags, fd, number, fd_flags;
};
#define NOTICE_RECEIVE 0xc0502100U
#define NOTICE_ANSWER 0xc0182101U
#define NOTICE_IS_LIVE 0x40082102U
#define NOTICE_GIVE 0x40182103U
#define NOTICE_SET_FLAGS 0x40082104U
enum { ANSWER_CARRY_ON = 1, WAKE_ON_SAME_CPU = 1, PIDFD_OF_THREAD = 0x80 };
enum { GIFT_AT_NUMBER = 1, GIFT_AS_ANSWER = 2 };

// The keeper is under the box's filter, which lets a connect() by if its unused fourth argument is this. It is no
// secret: a program that does the same has only given up its way out.
#define UNWATCHED 0x68667577
static inline long connect_unwatched(int socket, const void *address, unsigned size) {
  return syscall(SYS_connect, socket, address, size, UNWATCHED);
}

struct __attribute__((packed)) landlock_rule {
  uint64_t allowed;
  int32_t fd;
};
enum { LANDLOCK_GET_VERSION = 1, LANDLOCK_BENEATH_PATH = 1 };

#if defined(__x86_64__)
#define NATIVE_ARCHITECTURE 0xc000003eU
#elif defined(__aarch64__) && defined(__AARCH64EL__)
#define NATIVE_ARCHITECTURE 0xc00000b7U
#else
#error "The keeper supports x86-64 and little-endian arm64."
#endif
