#include "walk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../base/list.h"
#include "paths.h"
#include "protocol.h"
#include "top.h"
#include "xattrs.h"

// It fits a socket's buffer, so the next batch is made while the client takes this one.
#define BATCH_BYTES (128 * KIB)

// A folder that the walk is in.
struct level {
  struct level *above;
  int fd;
  struct names names;
  size_t next, path_length;
};

struct walk {
  struct node node;
  uint32_t channel, levels_left;
  bool contents;
  struct level *level;
  // The file whose contents are being sent, while `offset` is short of `size`.
  int file;
  off_t offset, size;
  char path[PATH_MAX];
};

static struct node walks = EMPTY_LIST(walks);

static bool descend(struct walk *walk, int fd) {
  struct level *level = allocate(sizeof *level);
  *level = (struct level){.above = walk->level, .fd = fd, .path_length = strlen(walk->path)};
  walk->level = level;
  walk->levels_left--;
  return names_read(fd, &level->names);
}

static void ascend(struct walk *walk) {
  struct level *level = walk->level;
  walk->level = level->above;
  walk->levels_left++;
  close(level->fd);
  names_free(&level->names);
  free(level);
}

static enum entry_type type_of(const struct stat *status) {
  switch (status->st_mode & S_IFMT) {
    case S_IFREG: return ENTRY_FILE;
    case S_IFDIR: return ENTRY_FOLDER;
    case S_IFLNK: return ENTRY_SYMLINK;
    case S_IFIFO: return ENTRY_FIFO;
    case S_IFCHR: return status->st_rdev == 0 ? ENTRY_WHITEOUT : ENTRY_OTHER;
    default: return ENTRY_OTHER;
  }
}

// A time after 2262 or before 1678 becomes the nearest that fits.
static int64_t nanoseconds(struct timespec time) {
  const int64_t furthest = INT64_MAX / NS_PER_SECOND - 1;
  return MAX(-furthest, MIN(furthest, time.tv_sec)) * NS_PER_SECOND + time.tv_nsec;
}

static void put_entry(struct buffer *out, const char *path, const struct stat *status, int refusal) {
  put_u8(out, EVENT_ENTRY);
  put_text(out, path);
  put_u8(out, type_of(status));
  put_u32(out, (uint32_t)refusal);
  put_u32(out, status->st_mode & 07777);
  put_u32(out, status->st_uid);
  put_u32(out, status->st_gid);
  put_u64(out, S_ISREG(status->st_mode) ? (uint64_t)status->st_size : 0);
  put_u32(out, (uint32_t)status->st_nlink);
  put_u64(out, status->st_dev);
  const int64_t wide[] = {(int64_t)status->st_ino, nanoseconds(status->st_mtim), nanoseconds(status->st_ctim)};
  put_blob(out, wide, sizeof wide);
}

// Opens a file or folder, and takes its status again in case it has been replaced. One of another type counts as gone.
static int open_entry(int folder, const char *name, struct stat *status) {
  enum entry_type type = type_of(status);
  int fd = open_in(folder, name, O_RDONLY | (type == ENTRY_FOLDER ? O_DIRECTORY : 0));
  if (fd < 0) return -1;
  bool usable = fstat(fd, status) == 0 && (type != ENTRY_FOLDER || top.privileged || faccessat(fd, ".", X_OK, 0) == 0);
  if (usable && type_of(status) == type) return fd;
  if (usable) errno = ENOENT;
  close_scoped(&fd);
  return -1;
}

// `folder` is also the current one. What vanishes on the way is left out.
static bool visit(struct walk *walk, int folder, const char *name, struct buffer *out) {
  struct stat status;
  if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0) return errno == ENOENT;
  char target[PATH_MAX];
  ssize_t target_length = S_ISLNK(status.st_mode) ? readlinkat(folder, name, target, sizeof target) : 0;
  if (target_length < 0) return errno == ENOENT || errno == EINVAL;

  int refusal = 0;
  if (S_ISDIR(status.st_mode) ? walk->levels_left > 0 : S_ISREG(status.st_mode) && walk->contents && status.st_size > 0) {
    int fd = open_entry(folder, name, &status);
    if (fd < 0) {
      if (is_absent() || errno == ENXIO) return true;
      // What is mounted here is not the tree's.
      if (errno == EXDEV) status.st_size = 0;
      else refusal = errno;
    } else if (S_ISDIR(status.st_mode)) {
      if (!descend(walk, fd)) return false;
    } else {
      close_scoped(&walk->file);
      walk->file = fd;
      walk->offset = 0;
      walk->size = status.st_size;
    }
  }
  put_entry(out, walk->path, &status, refusal);
  put_blob(out, target, (size_t)target_length);
  return xattrs_put(out, name);
}

// The file comes to the size that was announced, whatever happens to it.
static bool send_contents(struct walk *walk, struct buffer *out) {
  static uint8_t bytes[BATCH_BYTES];
  off_t left = walk->size - walk->offset, zeros = 0;
  if (left > (off_t)sizeof bytes) {
    off_t data = lseek(walk->file, walk->offset, SEEK_DATA);
    zeros = data >= 0 ? MIN(left, data - walk->offset) : errno == ENXIO ? left : 0;
  }
  ssize_t got = zeros > 0 ? 0 : pread(walk->file, bytes, MIN((size_t)left, sizeof bytes), walk->offset);
  if (got < 0) return false;
  put_u8(out, got > 0 ? EVENT_DATA : EVENT_ZEROS);
  off_t count = got > 0 ? got : zeros > 0 ? zeros : left;
  if (got > 0) put_blob(out, bytes, (size_t)got);
  else put_u64(out, (uint64_t)count);
  walk->offset += count;
  return true;
}

static void forget(struct walk *walk) {
  while (walk->level) ascend(walk);
  close_scoped(&walk->file);
  list_remove(&walk->node);
  free(walk);
}

// Takes back what was put after `mark`.
static void fail(struct walk *walk, struct buffer *out, size_t mark) {
  uint32_t error = (uint32_t)errno;
  out->end = mark;
  put_u8(out, EVENT_FAILED);
  put_u32(out, error);
  put_text(out, walk->path);
  forget(walk);
}

// Linux has no call for the xattrs of a name in a folder before 6.13, so the walk moves into each.
static bool visit_next(struct walk *walk, const struct level **current, struct buffer *out) {
  struct level *level = walk->level;
  if (level->next == level->names.count) {
    if (*current == level) *current = NULL;
    ascend(walk);
    return true;
  }
  if (*current != level && fchdir(level->fd) < 0) return false;
  *current = level;
  const char *name = level->names.sorted[level->next++];
  return extend_path(walk->path, level->path_length, name) && visit(walk, level->fd, name, out);
}

static void send_batch(struct walk *walk, struct buffer *out) {
  for (const struct level *current = NULL; walk->offset < walk->size || walk->level;) {
    size_t mark = out->end;
    if (mark >= BATCH_BYTES) return;
    if (walk->offset < walk->size ? send_contents(walk, out) : visit_next(walk, &current, out)) continue;
    fail(walk, out, mark);
    return;
  }
  put_u8(out, EVENT_END);
  forget(walk);
}

// A start that is not there makes a walk with no entries.
static bool visit_start(struct walk *walk, bool follow, struct buffer *out) {
  char real[PATH_MAX], parent[PATH_MAX];
  if (follow && !resolve_links(walk->path, real)) return false;
  const char *name = find_parent(follow ? real : walk->path, false, parent);
  SCOPED_FD folder = name ? open_folder(parent) : -1;
  if (folder < 0) return is_absent() || errno == EXDEV;
  return fchdir(folder) == 0 && visit(walk, folder, *name ? name : ".", out);
}

void walk_begin(struct frame *request, struct buffer *out) {
  uint8_t flags = take_u8(request);
  struct walk *walk = allocate(sizeof *walk);
  *walk = (struct walk){.channel = request->channel, .contents = flags & WALK_CONTENTS, .file = -1};
  list_append(&walks, &walk->node);
  walk->levels_left = take_u32(request);
  const char *path = take_text(request);
  check_request(request);
  size_t mark = out->end;
  if (extend_path(walk->path, 0, path) && visit_start(walk, flags & WALK_FOLLOW, out)) send_batch(walk, out);
  else fail(walk, out, mark);
}

void walk_on(uint32_t channel, struct buffer *out) {
  FOR_EACH(walk, &walks, struct walk, node) if (walk->channel == channel) send_batch(walk, out);
}

void walk_drop(uint32_t channel) {
  FOR_EACH(walk, &walks, struct walk, node) if (walk->channel == channel) forget(walk);
}
