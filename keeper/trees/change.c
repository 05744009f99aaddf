#include "change.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "marks.h"
#include "parent.h"
#include "paths.h"
#include "protocol.h"
#include "sweep.h"
#include "top.h"
#include "xattrs.h"

#define BLOCK_BYTES (4 * KIB)

// What was made last.
static struct {
  enum entry_type type;
  int fd;  // a file's, folder's or FIFO's
  bool existed;
  off_t size, written;  // they differ while a file ends in a hole
  const char *name;
  char path[PATH_MAX];
} made = {.fd = -1};

// Folders' modes, where they could stop this process and so are set last: each is a path, a NUL, a length and a mode.
static struct buffer late_modes;

static void release(void) {
  if (made.fd >= 0) MUST(close(made.fd), "write /%s", made.path);
  made.fd = -1;
}

static bool is_in_store(const char *folder, const char *name) {
  if (top.store == top.fd) return true;
  SCOPED_FD fd = open_in(top.store, *folder ? folder : ".", O_RDONLY | O_DIRECTORY);
  return fd >= 0 && fstatat(fd, name, &(struct stat){0}, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool link_to(const char *target, bool unpacking) {
  char path[PATH_MAX];
  const char *name = find_parent(target, unpacking, path);
  SCOPED_FD folder = name ? open_folder(path) : -1;
  struct stat status;
  if (folder < 0 || fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0) return false;
  // Some archives list a file twice, the second time as a link to itself.
  if (strcmp(path, parent.path) == 0 && strcmp(name, made.name) == 0) return true;
  // It would fail in any case, but only after it had been counted.
  if (fstatat(parent.fd, made.name, &(struct stat){0}, AT_SYMLINK_NOFOLLOW) == 0) {
    errno = EEXIST;
    return false;
  }
  // An overlay copies a lower file to link to it, once for each of its names: a few headers could fill the disk.
  if (!is_in_store(path, name)) spend_copied_bytes((uint64_t)status.st_size);
  return linkat(folder, name, parent.fd, made.name, 0) == 0;
}

// Fails with EEXIST if something is in the way.
static bool create(const char *target, bool unpacking) {
  switch (made.type) {
    case ENTRY_FILE: return (made.fd = open_in(parent.fd, made.name, O_WRONLY | O_CREAT | O_EXCL)) >= 0;
    case ENTRY_FOLDER:
      made.existed = mkdirat(parent.fd, made.name, 0700) < 0;
      if (made.existed && errno != EEXIST) return false;
      made.fd = open_in(parent.fd, made.name, O_RDONLY | O_DIRECTORY);
      if (made.fd < 0 && is_absent()) errno = EEXIST;
      return made.fd >= 0;
    case ENTRY_SYMLINK: return symlinkat(target, parent.fd, made.name) == 0;
    case ENTRY_FIFO:
      return mknodat(parent.fd, made.name, S_IFIFO | 0600, 0) == 0 && (made.fd = open_in(parent.fd, made.name, O_RDONLY)) >= 0;
    case ENTRY_WHITEOUT: return mknodat(parent.fd, made.name, S_IFCHR, 0) == 0;
    case ENTRY_HARDLINK: return link_to(target, unpacking);
    default: errno = EPROTO; return false;
  }
}

static void mark_unpacked(const char *path) {
  for (const char *end = path + strlen(path); end && mark_add(MARK_UNPACKED, path, (size_t)(end - path));)
    end = memrchr(path, '/', (size_t)(end - path));
}

void change_make(struct frame *request) {
  release();
  bool unpacking = take_u8(request) & CHANGE_UNPACKING;
  made.type = take_u8(request);
  const char *path = take_text(request);
  const char *target = take_text(request);
  check_request(request);
  made.size = made.written = 0;
  made.existed = !*path;
  if (!*path) {
    parent_leave();
    made.name = strcpy(made.path, "");
    errno = EISDIR;
    if (made.type != ENTRY_FOLDER || (made.fd = open_folder("")) < 0) die("write /");
    return;
  }
  const char *name = parent_enter(path, unpacking, true, made.path);
  if (!name) die("write /%s", path);
  made.name = made.path + strlen(made.path) - strlen(name);
  spend_entry();
  if (!create(target, unpacking) &&
      (errno != EEXIST || !sweep(parent.fd, name, made.path, false) || !create(target, unpacking))) {
    if (made.type == ENTRY_HARDLINK) die("link /%s to /%s", path, target);
    die("write /%s", path);
  }
  if (unpacking) mark_unpacked(made.path);
}

static void write_run(const uint8_t *bytes, size_t count) {
  if (count == 0) return;
  if ((made.written != made.size && lseek(made.fd, made.size, SEEK_SET) < 0) || !write_all(made.fd, bytes, count))
    die("write /%s", made.path);
  made.written = made.size += (off_t)count;
}

void change_add_zeros(uint64_t count) {
  errno = EFBIG;
  if (count > (uint64_t)(INT64_MAX - made.size)) die("write /%s", made.path);
  made.size += (off_t)count;
}

// Zeros that fill a block, or all that these bytes have of one, are left as a hole.
void change_add_data(const uint8_t *bytes, size_t count) {
  static const uint8_t zeros[BLOCK_BYTES];
  size_t run = 0;
  for (size_t at = 0, piece; at < count; at += piece) {
    piece = MIN(count - at, BLOCK_BYTES - ((size_t)made.size + run) % BLOCK_BYTES);
    if (memcmp(bytes + at, zeros, piece) != 0) {
      run += piece;
      continue;
    }
    write_run(bytes + at - run, run);
    run = 0;
    change_add_zeros(piece);
  }
  write_run(bytes + count - run, run);
}

static bool set_mode(mode_t mode) {
  if (top.privileged || made.type != ENTRY_FOLDER) return fchmod(made.fd, mode) == 0;
  buffer_append(&late_modes, made.path, strlen(made.path) + 1);
  put_u32(&late_modes, (uint32_t)strlen(made.path));
  put_u32(&late_modes, mode);
  return fchmod(made.fd, mode | S_IRWXU) == 0;
}

// Last first, so that a folder is still open to its children, and one that was written twice ends as it was last.
static void set_late_modes(void) {
  while (late_modes.end > 0) {
    struct frame tail = {.next = late_modes.bytes + late_modes.end - 8, .left = 8};
    size_t length = take_u32(&tail);
    late_modes.end -= length + 1 + 8;
    const char *path = (const char *)late_modes.bytes + late_modes.end;
    if (!mark_add(MARK_MODE_SET, path, length)) continue;
    SCOPED_FD folder = open_folder(path);
    if (folder < 0 ? !is_absent() : fchmod(folder, take_u32(&tail)) < 0) die("set the mode of /%s", path);
  }
}

static struct timespec time_of(int64_t ns) {
  int64_t past_second = (ns % NS_PER_SECOND + NS_PER_SECOND) % NS_PER_SECOND;
  return (struct timespec){.tv_sec = ns / NS_PER_SECOND - (ns < 0 && past_second), .tv_nsec = past_second};
}

// The order matters: a write or a new owner takes away set-id bits and capabilities, and an ACL changes the mode.
void change_settle(struct frame *request) {
  uint8_t flags = take_u8(request);
  mode_t mode = take_u32(request);
  uid_t uid = take_u32(request);
  gid_t gid = take_u32(request);
  struct timespec time = time_of((int64_t)take_u64(request));
  check_request(request);
  if (!(flags & SETTLE_TIME)) time.tv_nsec = UTIME_OMIT;
  const struct timespec times[] = {time, time};

  if (made.type == ENTRY_SYMLINK) {
    if (fchownat(parent.fd, made.name, uid, gid, AT_SYMLINK_NOFOLLOW) < 0 ||
        utimensat(parent.fd, made.name, times, AT_SYMLINK_NOFOLLOW) < 0)
      die("write /%s", made.path);
    return;
  }
  if (made.written != made.size) MUST(ftruncate(made.fd, made.size), "write /%s", made.path);
  MUST(fchown(made.fd, uid, gid), "set the owner of /%s", made.path);
  if (flags & SETTLE_XATTRS && (made.existed || parent.passes_on_acl)) xattrs_clear(made.fd);
  if (!xattrs_set(made.fd, request) || (flags & SETTLE_OPAQUE && fsetxattr(made.fd, "user.overlay.opaque", "y", 1, 0) < 0))
    die("set the extended attributes of /%s", made.path);
  if (!set_mode(mode) || futimens(made.fd, times) < 0) die("set the mode and times of /%s", made.path);
  if (made.type == ENTRY_FOLDER && flags & SETTLE_TIME) mark_add(MARK_DATED, made.path, strlen(made.path));
  release();
}

void change_remove(struct frame *request) {
  release();
  uint8_t flags = take_u8(request);
  const char *path = take_text(request);
  check_request(request);
  bool unpacking = flags & CHANGE_UNPACKING, older = flags & REMOVE_OLDER, within = flags & REMOVE_WITHIN || !*path;
  // To be within a folder is to be the parent of a name in it.
  char inner[PATH_MAX] = "", real[PATH_MAX];
  bool named = extend_path(inner, 0, path) && (!within || extend_path(inner, strlen(inner), "_"));
  const char *name = named ? parent_enter(inner, unpacking, false, real) : NULL;
  if (!name && (errno == ENOENT || errno == ENOTDIR)) return;
  if (!name || !(within ? sweep_within(parent.fd, strcpy(real, parent.path), older) : sweep(parent.fd, name, real, older)))
    die("remove /%s", path);
}

void change_finish(bool sync) {
  release();
  parent_leave();
  set_late_modes();
  marks_clear();
  top.entries.spent = top.lookups.spent = top.copied_bytes.spent = 0;
  if (sync) MUST(syncfs(top.store), "write the files to the disk");
}
