// The calls that the box's filter has stopped, and the threads that wait in them.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "../base/kernel.h"

// `listener` is the filter's. Calls of connect() go to asks.h, those of a Pod's sockets to pod/, and the
// rest to setuid/queue.h.
void notices_open(int listener);
int notices_listener(void);

// This fails only if the thread has stopped waiting.
void notice_answer(uint64_t id, int error, uint32_t flags);
// The call has succeeded, with that result.
void notice_return(uint64_t id, int64_t value);
// Only if the thread is waiting still did what was read of it come from the program that called.
bool notice_is_live(uint64_t id);
bool notice_read(const struct seccomp_notice *notice, uint64_t address, void *bytes, size_t count);
// That of the socket which is the call's first argument, or 0.
ino_t notice_socket_inode(const struct seccomp_notice *notice);
// A copy of one of the thread's descriptors, or -1.
int notice_copy_fd(const struct seccomp_notice *notice, int fd);
