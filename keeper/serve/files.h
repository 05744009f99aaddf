// What the two halves of the file worker share: files.c for whole files, and handles.c for those that stay open.
#pragma once

#include "../base/wire.h"

// Setuid and setgid bits are never set from outside.
#define SETTABLE_MODE_BITS 01777U

struct file_request {
  char *path;
  char *other;  // a rename's new path, a link's target, or what labels' names start with
  uint32_t flags, mode;
  uint64_t modified_ms;  // 0 leaves the time alone
  uint64_t most_bytes;   // where a read stops
  struct frame *rest;    // what follows those fields
};

// The answer so far.
extern struct buffer file_answer;

int file_open_path(const struct file_request *request, int flags, unsigned mode);
int file_open_parent(char *path, const char **name);
// Answers with what is known of that name in a folder, or of `dir` itself if the name is empty.
bool file_put_entry(const struct file_request *request, int dir, const char *name);

// Carries out one of `enum handle_frame`. Returns 0 or an errno, which for any other type is ENOSYS.
int handles_carry_out(uint8_t type, struct file_request *request);
