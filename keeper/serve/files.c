// The file worker. Every request has the same fields; its answer is any number of FILE_DATA frames and one
// FILE_RESULT. No path may pass through a link such as /proc/self/exe, which would name a host file.
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../base/kernel.h"
#include "../base/tree.h"
#include "files.h"
#include "labels.h"
#include "protocol.h"
#include "workers.h"

#define CHUNK_BYTES (128 * KIB)
#define RENAME_WITHOUT_REPLACING 1

struct buffer file_answer;

static void flush(void) {
  if (!write_all(STDOUT_FILENO, file_answer.bytes + file_answer.start, buffer_length(&file_answer))) _exit(1);
  file_answer.start = file_answer.end = 0;
}

int file_open_path(const struct file_request *request, int flags, unsigned mode) {
  if (request->flags & FILE_NO_FOLLOW) flags |= O_NOFOLLOW;
  return open_resolving(AT_FDCWD, request->path, flags, mode, NO_MAGIC_LINKS);
}

int file_open_parent(char *path, const char **name) {
  return open_resolving(AT_FDCWD, split_path(path, name), O_PATH | O_DIRECTORY, 0, NO_MAGIC_LINKS);
}

// Clamped to what a client's numbers hold exactly.
static uint64_t in_milliseconds(struct timespec time) {
  uint64_t seconds = (uint64_t)MIN(MAX(time.tv_sec, 0), (time_t)1 << 40);
  return seconds * 1000 + (uint64_t)time.tv_nsec / 1000000;
}

bool file_put_entry(const struct file_request *request, int dir, const char *name) {
  struct stat status;
  if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0) return false;
  char target[PATH_MAX];
  ssize_t length = S_ISLNK(status.st_mode) ? readlinkat(dir, name, target, sizeof target) : 0;
  size_t mark = frame_begin(&file_answer, 0, FILE_DATA);
  put_text(&file_answer, name);
  put_u32(&file_answer, status.st_mode);
  put_u32(&file_answer, status.st_uid);
  put_u32(&file_answer, status.st_gid);
  put_u64(&file_answer, (uint64_t)status.st_size);
  put_u64(&file_answer, in_milliseconds(status.st_mtim));
  put_blob(&file_answer, target, (size_t)MAX(length, 0));
  put_u64(&file_answer, in_milliseconds(status.st_ctim));
  put_u64(&file_answer, in_milliseconds(status.st_atim));
  put_u32(&file_answer, (uint32_t)status.st_nlink);
  if (request->flags & FILE_LABELS) labels_put(request, dir, name);
  frame_end(&file_answer, mark, 0);
  return true;
}

static bool stat_path(struct file_request *request) {
  SCOPED_FD fd = file_open_path(request, O_PATH, 0);
  return fd >= 0 && file_put_entry(request, fd, "");
}

static bool list_folder(struct file_request *request) {
  int fd = file_open_path(request, O_RDONLY | O_DIRECTORY, 0);
  DIR *folder = fd < 0 ? NULL : fdopendir(fd);
  if (!folder) return false;
  for (struct dirent *entry; errno = 0, (entry = readdir(folder));) {
    if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0) continue;
    if (!file_put_entry(request, fd, entry->d_name) && errno != ENOENT) break;
    if (buffer_length(&file_answer) >= CHUNK_BYTES) flush();
  }
  int error = errno;
  closedir(folder);
  errno = error;
  return error == 0;
}

static bool is_plain_file(int fd) {
  struct stat status;
  if (fstat(fd, &status) < 0) return false;
  errno = S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
  return S_ISREG(status.st_mode);
}

static bool read_file(struct file_request *request) {
  // Whoever follows no link is walking a tree, and must not wait on a FIFO that has taken a listed file's place.
  bool plain_only = request->flags & FILE_NO_FOLLOW;
  SCOPED_FD fd = file_open_path(request, O_RDONLY | O_NOCTTY | (plain_only ? O_NONBLOCK : 0), 0);
  if (fd < 0 || (plain_only && !is_plain_file(fd))) return false;
  for (uint64_t left = request->most_bytes;;) {
    size_t mark = frame_begin(&file_answer, 0, FILE_DATA);
    ssize_t count = read(fd, buffer_reserve(&file_answer, CHUNK_BYTES), MIN(left, CHUNK_BYTES));
    if (count <= 0) {
      file_answer.end = file_answer.start + mark;
      return count == 0;
    }
    file_answer.end += (size_t)count;
    left -= (size_t)count;
    frame_end(&file_answer, mark, 0);
    flush();
  }
}

static bool apply_attributes(int fd, const struct file_request *request) {
  if (request->mode != FILE_DEFAULT_MODE && fchmod(fd, request->mode & SETTABLE_MODE_BITS) < 0) return false;
  struct timespec times[2] = {
      {.tv_nsec = UTIME_OMIT},
      {.tv_sec = (time_t)(request->modified_ms / 1000), .tv_nsec = (long)(request->modified_ms % 1000) * 1000000}};
  return request->modified_ms == 0 || futimens(fd, times) == 0;
}

static int create_file(const struct file_request *request) {
  int flags = O_WRONLY | O_CREAT | O_NOCTTY | (request->flags & FILE_APPEND ? O_APPEND : O_TRUNC);
  // A file that is to be private is never readable by others on the way.
  unsigned mode = request->mode == FILE_DEFAULT_MODE ? 0666 : 0600;
  int fd = file_open_path(request, flags, mode);
  if (fd >= 0 || errno != ENOENT || !(request->flags & FILE_RECURSIVE)) return fd;

  char name[PATH_MAX];
  SCOPED_FD parent = make_parent(AT_FDCWD, request->path, NO_MAGIC_LINKS, name);
  return parent < 0 ? -1 : file_open_path(request, flags, mode);
}

// The content follows as FILE_DATA frames, of which an empty one is the last.
static bool write_file(struct file_request *request) {
  static struct buffer storage;
  SCOPED_FD fd = create_file(request);
  if (fd < 0) return false;
  for (struct frame chunk; frame_receive(STDIN_FILENO, &storage, &chunk) && chunk.type == FILE_DATA;) {
    if (chunk.left == 0) return apply_attributes(fd, request);
    if (!write_all(fd, chunk.next, chunk.left)) return false;
  }
  _exit(1);
}

static bool make_folder(struct file_request *request) {
  if (request->flags & FILE_RECURSIVE) {
    SCOPED_FD folder = make_folders(AT_FDCWD, request->path, NO_MAGIC_LINKS);
    return folder >= 0;
  }
  const char *name;
  SCOPED_FD parent = file_open_parent(request->path, &name);
  return parent >= 0 && mkdirat(parent, name, request->mode & 0777) == 0;
}

static bool remove_path(struct file_request *request) {
  const char *name;
  SCOPED_FD parent = file_open_parent(request->path, &name);
  if (parent < 0) return false;
  errno = EINVAL;
  if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0) return false;
  if (request->flags & FILE_RECURSIVE) return remove_tree(parent, name, 0);
  if (request->flags & (FILE_FOLDER | FILE_NO_FOLDER))
    return unlinkat(parent, name, request->flags & FILE_FOLDER ? AT_REMOVEDIR : 0) == 0;
  return unlinkat(parent, name, 0) == 0 || (errno == EISDIR && unlinkat(parent, name, AT_REMOVEDIR) == 0);
}

static bool rename_path(struct file_request *request) {
  const char *old_name, *new_name;
  SCOPED_FD old_parent = file_open_parent(request->path, &old_name);
  if (old_parent < 0) return false;
  SCOPED_FD new_parent = file_open_parent(request->other, &new_name);
  if (new_parent < 0) return false;
  if (request->flags & FILE_EXCLUSIVE) {
    if (syscall(SYS_renameat2, old_parent, old_name, new_parent, new_name, RENAME_WITHOUT_REPLACING) == 0) return true;
    // Some filesystems know no flags, and say so only once the kernel has found the new name free.
    if (errno != EINVAL) return false;
  }
  return renameat(old_parent, old_name, new_parent, new_name) == 0;
}

static bool make_symlink(struct file_request *request) {
  const char *name;
  SCOPED_FD parent = file_open_parent(request->path, &name);
  return parent >= 0 && symlinkat(request->other, parent, name) == 0;
}

static bool set_attributes(struct file_request *request) {
  SCOPED_FD fd = file_open_path(request, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
  return fd >= 0 && apply_attributes(fd, request);
}

static bool (*const operations[])(struct file_request *) = {
    [FILE_STAT] = stat_path,     [FILE_LIST] = list_folder,     [FILE_READ] = read_file,
    [FILE_WRITE] = write_file,   [FILE_MKDIR] = make_folder,    [FILE_REMOVE] = remove_path,
    [FILE_RENAME] = rename_path, [FILE_SYMLINK] = make_symlink, [FILE_SET_ATTRIBUTES] = set_attributes,
};

static int carry_out(struct frame *frame) {
  struct file_request request = {.rest = frame};
  request.path = take_text(frame);
  request.other = take_text(frame);
  request.flags = take_u32(frame);
  request.mode = take_u32(frame);
  request.modified_ms = take_u64(frame);
  request.most_bytes = take_u64(frame);
  if (frame->bad) return EINVAL;
  if (strlen(request.path) >= PATH_MAX) return ENAMETOOLONG;
  if (frame->type >= COUNT(operations) || !operations[frame->type]) return handles_carry_out(frame->type, &request);
  return operations[frame->type](&request) ? 0 : errno;
}

void serve_files(void) {
  struct buffer storage = {0};
  for (struct frame frame; frame_receive(STDIN_FILENO, &storage, &frame);) {
    if (frame.type == FILE_DATA) continue;  // the rest of a write that has already failed
    int error = carry_out(&frame);
    size_t mark = frame_begin(&file_answer, 0, FILE_RESULT);
    put_u32(&file_answer, (uint32_t)error);
    frame_end(&file_answer, mark, 0);
    flush();
  }
  _exit(0);
}
