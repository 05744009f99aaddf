#include "programs.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../base/kernel.h"
#include "../limits/proc.h"

// Ancestors past this are left out. It bounds what a connection costs to hold here, and to judge.
#define MAX_LINEAGE_BYTES (4 * KIB)
#define MAX_PINS 4096

static struct executable *pins;
static struct link {
  char *path, *target;
} *links;
static size_t pin_count, link_count;

// The kernel escapes a newline in a process's name, so no process can forge one of these lines.
static pid_t status_field(pid_t pid, const char *line_start) {
  char path[32], text[512];
  snprintf(path, sizeof path, "/proc/%d/status", pid);
  SCOPED_FD fd = open(path, O_RDONLY | O_CLOEXEC);
  ssize_t size = fd < 0 ? 0 : read(fd, text, sizeof text - 1);
  text[MAX(size, 0)] = '\0';
  const char *line = strstr(text, line_start);
  return line ? atoi(line + strlen(line_start)) : 0;
}

pid_t process_of(pid_t thread) { return status_field(thread, "\nTgid:"); }

static char *copy_of(const char *text) { return strcpy(allocate(strlen(text) + 1), text); }

// The path and the stamp come from one descriptor, so that an exec in between cannot mix two files.
static bool identify(pid_t pid, struct executable *executable) {
  char path[PATH_MAX];
  SCOPED_FD file = proc_open(pid, "exe", O_PATH);
  struct stat status;
  if (!path_of(file, path) || fstat(file, &status) < 0) return false;
  executable->path = copy_of(path);
  executable->stamp = (struct stamp){status.st_dev, status.st_ino, (uint64_t)status.st_size,
                                     (uint64_t)status.st_ctim.tv_sec, (uint64_t)status.st_ctim.tv_nsec};
  return true;
}

struct lineage lineage_of(pid_t thread) {
  struct lineage lineage = {0};
  size_t bytes = 0;
  struct executable found;
  // The keeper, which is process 1, is nobody's ancestor for this purpose.
  for (pid_t pid = thread; pid > 1 && lineage.count < MAX_LINEAGE && bytes < MAX_LINEAGE_BYTES && identify(pid, &found);
       pid = status_field(pid, "\nPPid:")) {
    lineage.executables = reallocate(lineage.executables, (lineage.count + 1) * sizeof found);
    lineage.executables[lineage.count++] = found;
    bytes += strlen(found.path);
  }
  return lineage;
}

void lineage_free(struct lineage *lineage) {
  for (size_t i = 0; i < lineage->count; i++) free(lineage->executables[i].path);
  free(lineage->executables);
}

static const struct executable *pin_at(const char *path) {
  for (size_t i = 0; i < pin_count; i++)
    if (strcmp(pins[i].path, path) == 0) return &pins[i];
  return NULL;
}

static bool has_changed(const struct executable *executable) {
  const struct executable *pin = pin_at(executable->path);
  return pin && memcmp(&pin->stamp, &executable->stamp, sizeof pin->stamp) != 0;
}

void lineage_put(struct buffer *out, const struct lineage *lineage) {
  put_u32(out, (uint32_t)lineage->count);
  for (size_t i = 0; i < lineage->count; i++) {
    put_text(out, lineage->executables[i].path);
    put_u8(out, has_changed(&lineage->executables[i]));
  }
}

bool lineage_pin(const struct lineage *lineage, uint64_t chosen) {
  for (size_t i = 0; i < lineage->count; i++) {
    const struct executable *executable = &lineage->executables[i];
    if (!(chosen >> i & 1)) continue;
    if (has_changed(executable)) return false;
    if (pin_at(executable->path)) continue;
    if (pin_count == MAX_PINS) return false;
    pins = reallocate(pins, (pin_count + 1) * sizeof *pins);
    pins[pin_count++] = (struct executable){copy_of(executable->path), executable->stamp};
  }
  return true;
}

// Followed anew, a link that the box has turned elsewhere would let another program in past the first one's pin.
static const char *target_of(const char *path) {
  for (size_t i = 0; i < link_count; i++)
    if (strcmp(links[i].path, path) == 0) return links[i].target;
  char target[PATH_MAX];
  SCOPED_FD file = open_resolving(AT_FDCWD, path, O_PATH, 0, NO_MAGIC_LINKS);
  if (link_count == MAX_PINS || !path_of(file, target)) return path;
  links = reallocate(links, (link_count + 1) * sizeof *links);
  links[link_count] = (struct link){copy_of(path), copy_of(target)};
  return links[link_count++].target;
}

void put_links(struct buffer *out, char **paths) {
  // What a box has made of its links must still fit in a frame.
  for (; *paths && buffer_length(out) < MAX_PAYLOAD_BYTES / 2; paths++) {
    const char *target = target_of(*paths);
    if (strcmp(target, *paths) == 0) continue;
    put_text(out, *paths);
    put_text(out, target);
  }
}
