// Small helpers that every part of the keeper uses.
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/types.h>
#include <time.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
#define NS_PER_SECOND 1000000000
#define OWNER(pointer, type, member) ((type *)(void *)((char *)(pointer) - offsetof(type, member)))

// Closes the descriptor when it goes out of scope, and leaves errno alone.
#define SCOPED_FD __attribute__((cleanup(close_scoped))) int
void close_scoped(const int *fd);

// Where `die` writes: stderr, or the launcher's socket during a boot.
extern int report_fd;

// Reports "failed ERRNO STEP" and exits. The launcher turns that into advice.
__attribute__((noreturn, format(printf, 1, 2))) void die(const char *step, ...);

// Passes a system call's result through, or dies naming the step.
#define MUST(call, ...) \
  __extension__({ \
    __auto_type result_ = (call); \
    if (result_ < 0) die(__VA_ARGS__); \
    result_; \
  })

// These never return null.
void *allocate(size_t bytes);
void *reallocate(void *old, size_t bytes);
// Fresh zeroed memory that a forked child shares.
void *allocate_shared(size_t bytes);

// Lowers both the soft and the hard limit, unless they are lower already.
bool lower_limit(int resource, rlim_t most);

uint64_t clock_ns(clockid_t clock);
uint64_t monotonic_ms(void);
uint64_t wall_clock_ms(void);

// For blocking descriptors. Both return false on an error or an early end.
bool write_all(int fd, const void *bytes, size_t count);
bool read_all(int fd, void *bytes, size_t count);

// Writes a short text to an existing file, such as one under /proc.
bool write_text(const char *path, const char *text);

void close_from(int first_fd);
// Like `close_from`, but for those in `kept`, where -1 may stand for none.
void close_from_but(int first_fd, const int *kept, size_t count);

// openat2, always close-on-exec. `resolve` takes the RESOLVE_* flags.
int open_resolving(int dir, const char *path, int flags, unsigned mode, unsigned resolve);
// Lets that ignore `resolve` on a kernel from before Linux 5.6. Only for a keeper that confines nothing.
void allow_plain_opens(void);

// Where an open file is, as the kernel has it. False for a descriptor of -1.
bool path_of(int fd, char path[static PATH_MAX]);

// Whether that name in the folder is the open file, and not one that has taken its place.
bool is_named(int file, int folder, const char *name);

// Makes a folder and its missing parents, resolving each step as `resolve` says. Returns an O_PATH descriptor.
int make_folders(int dir, const char *path, unsigned resolve);

// Does that for the folder that `path` is in. `name` gets the path's last name.
int make_parent(int dir, const char *path, unsigned resolve, char name[static PATH_MAX]);

// Makes a folder unless something is there, and gives it to that owner: -1 for each keeps it the caller's.
bool make_folder_for(const char *path, uid_t uid, gid_t gid, unsigned resolve);

// Cuts `path` in place into its folder, which is returned, and its last name.
const char *split_path(char *path, const char **name);
