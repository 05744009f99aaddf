// The sockets that the keeper has made for a box in a Pod. There it may not take one from a program, as pidfd_getfd
// needs CAP_SYS_PTRACE, so it keeps a copy of each until it knows whether that is to lead out of the box.
#pragma once

#include <sys/types.h>

#include "../base/kernel.h"

// Answers a call of socket(), bind() or listen().
void loans_take(const struct seccomp_notice *notice);
// For a connect(): a copy of its socket, or -1 if that is not one that has yet to be connected.
int loans_copy(const struct seccomp_notice *notice);

// A copy would keep a socket open when its program has closed it. These do nothing where there are no loans.
void loans_end(ino_t inode);
void loans_end_for(const struct seccomp_notice *notice);
