// Changes to folders, as inotify tells them. Which folders to watch, and what to make of it, is for the client.
#pragma once

#include <stdbool.h>

// Answers with the number of the watch on `fd`, which may be a path's alone.
bool changes_watch(int fd);
// Waits for at least one, and answers with all that are there.
bool changes_put_next(void);
