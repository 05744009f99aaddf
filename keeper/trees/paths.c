#include "paths.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../base/kernel.h"
#include "top.h"

// Links and ".." in one path, which each start the search again.
#define MAX_TURNS 255
// So much of a path takes the kernel about as long as one more call would.
#define LOOKUP_BYTES 64
// Of one folder: some ten million usual names.
#define MAX_NAMES_BYTES (256 * MIB)

struct folder_record {
  uint64_t inode, next;
  uint16_t bytes;
  uint8_t type;
  char name[];
};

int open_in(int folder, const char *name, int flags) {
  spend_lookups(1 + strlen(name) / LOOKUP_BYTES);
  return open_resolving(folder, name, flags | O_NONBLOCK | O_NOCTTY, flags & O_CREAT ? 0600 : 0,
                        NO_SYMLINKS | STAY_ON_MOUNT | STAY_IN_ROOT);
}

int open_folder(const char *path) { return open_in(top.fd, *path ? path : ".", O_RDONLY | O_DIRECTORY); }

bool is_absent(void) { return errno == ENOENT || errno == ENOTDIR || errno == ELOOP; }

bool extend_path(char path[static PATH_MAX], size_t length, const char *name) {
  size_t name_bytes = strlen(name) + 1;
  path[length] = '\0';
  if (length + (length > 0) + name_bytes > PATH_MAX) {
    errno = ENAMETOOLONG;
    return false;
  }
  if (length > 0) path[length++] = '/';
  memcpy(path + length, name, name_bytes);
  return true;
}

static void cut_last_name(char *path) {
  char *slash = strrchr(path, '/');
  *(slash ? slash : path) = '\0';
}

// Follows `*rest` from `real` up to a link or "..", and leaves in `*rest` what is still to follow. `target` is empty
// unless it stopped at a link.
static bool follow_straight(char real[static PATH_MAX], char **rest, char target[static PATH_MAX]) {
  SCOPED_FD folder = open_folder(real);
  *target = '\0';
  for (const char *name; (name = strsep(rest, "/"));) {
    if (!*name || strcmp(name, ".") == 0) continue;
    if (strcmp(name, "..") == 0) {
      cut_last_name(real);
      break;
    }
    ssize_t length = folder < 0 ? -1 : readlinkat(folder, name, target, PATH_MAX - 1);
    if (length > 0) {
      target[length] = '\0';
      break;
    }
    if (!extend_path(real, strlen(real), name)) return false;
    SCOPED_FD above = folder;
    if (above >= 0) folder = open_in(above, name, O_RDONLY | O_DIRECTORY);
  }
  return true;
}

bool resolve_links(const char *path, char real[static PATH_MAX]) {
  char pending[2 * PATH_MAX], target[2 * PATH_MAX], *rest = pending;
  snprintf(pending, sizeof pending, "%s", path);
  *real = '\0';
  for (int turns = 0; turns <= MAX_TURNS; turns++) {
    if (!follow_straight(real, &rest, target)) return false;
    if (!*target && !rest) return true;
    if (!*target) continue;
    if (*target == '/') *real = '\0';
    size_t length = strlen(target), room = sizeof target - length;
    if ((size_t)snprintf(target + length, room, "/%s", rest ? rest : "") >= room) break;
    rest = strcpy(pending, target);
  }
  errno = ELOOP;
  return false;
}

const char *find_parent(const char *path, bool follow, char folder[static PATH_MAX]) {
  if (!extend_path(folder, 0, path)) return NULL;
  cut_last_name(folder);
  const char *name = path + strlen(folder) + (*folder != '\0');
  if (!follow) return name;
  SCOPED_FD direct = open_folder(folder);
  // The path is copied before its place is written to.
  return direct >= 0 || errno != ELOOP || resolve_links(folder, folder) ? name : NULL;
}

static int compare_names(const void *a, const void *b) { return strcmp(*(const char *const *)a, *(const char *const *)b); }

bool names_read(int folder, struct names *names) {
  static _Alignas(struct folder_record) uint8_t records[64 * KIB];
  *names = (struct names){0};
  size_t count = 0;
  long got;
  while ((got = syscall(SYS_getdents64, folder, records, sizeof records)) > 0) {
    for (long at = 0; at < got;) {
      const struct folder_record *record = (const void *)(records + at);
      at += record->bytes;
      if (strcmp(record->name, ".") == 0 || strcmp(record->name, "..") == 0) continue;
      buffer_append(&names->text, record->name, strlen(record->name) + 1);
      count++;
    }
    errno = E2BIG;
    if (names->text.end > MAX_NAMES_BYTES) return false;
  }
  // A folder that has been deleted is empty.
  if (got < 0 && errno != ENOENT) return false;
  names->sorted = allocate((count + 1) * sizeof *names->sorted);
  for (const char *name = (const char *)names->text.bytes; names->count < count; name += strlen(name) + 1)
    names->sorted[names->count++] = name;
  qsort(names->sorted, count, sizeof *names->sorted, compare_names);
  return true;
}

void names_free(struct names *names) {
  buffer_free(&names->text);
  free(names->sorted);
}
