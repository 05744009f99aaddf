// Reads the box's own /proc.
#pragma once

#include <dirent.h>

#include "../base/util.h"

// Opens /proc/PID/NAME, as that process's user if the keeper itself may not.
int proc_open(pid_t pid, const char *name, int flags);
// The whole of an open file from its start, or "" if it is unreadable or huge. It lasts until the next such call.
const char *proc_read_from(int fd);
// Likewise, for /proc/PID/NAME.
const char *proc_read(pid_t pid, const char *name);

// What follows `label` at the start of a line, less spaces; or "". No name in /proc can forge the start of a line.
const char *proc_field(const char *text, const char *label);
uint64_t proc_number(const char *text, const char *label);

// Closes the listing when it goes out of scope.
#define SCOPED_LISTING __attribute__((cleanup(listing_close))) DIR *
void listing_close(DIR **listing);

// Either is null if it cannot be opened.
DIR *list_processes(void);
DIR *list_threads(pid_t process);
// The next id other than the keeper's, or 0 at the end.
pid_t listing_next(DIR *listing);
