// A file's labels: those of its extended attributes whose names start with the request's `other`.
#pragma once

#include "files.h"

// Adds them to the entry that is being answered. `dir` and `name` are as for file_put_entry.
void labels_put(const struct file_request *request, int dir, const char *name);
// Replaces those of `fd`, which may be a path's alone, by the pairs that remain of the request.
bool labels_replace(const struct file_request *request, int fd);
