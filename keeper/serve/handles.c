// The file worker's requests for a client that works as a program would: it keeps files open, and gives offsets.
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "../base/kernel.h"
#include "changes.h"
#include "files.h"
#include "labels.h"
#include "protocol.h"

// Half of the usual limit on descriptors.
#define MAX_HANDLES 512
#define MAX_READ_BYTES (256 * KIB)
#define ENTRIES_AT_ONCE 100
#define PROC_FILESYSTEM 0x9fa0

struct handle {
  bool used;
  int fd;
  DIR *folder;  // owns `fd`, if it is not null
};

struct call {
  struct file_request *request;
  struct handle *handle;  // null where the path is meant
  off_t offset;
  uint64_t accessed_ms;
  uid_t uid;
  gid_t gid;
};

static struct handle handles[MAX_HANDLES];

static bool fail(int error) {
  errno = error;
  return false;
}

// A descriptor for the caller to close.
static int open_subject(const struct call *call) {
  return call->handle ? dup(call->handle->fd) : file_open_path(call->request, O_PATH, 0);
}

// This process is a copy of the keeper, and offsets into /proc/self/mem would let a client read and rewrite it.
static bool takes_offsets(int fd) {
  struct statfs filesystem;
  return fstatfs(fd, &filesystem) == 0 && (filesystem.f_type != PROC_FILESYSTEM || fail(EACCES));
}

static int open_flags(uint32_t flags) {
  if (flags & FILE_FOLDER) return O_RDONLY | O_DIRECTORY;
  int access = !(flags & FILE_WRITABLE) ? O_RDONLY : flags & FILE_READABLE ? O_RDWR : O_WRONLY;
  // Without O_NONBLOCK, a FIFO would hold up every later request.
  return access | O_NOCTTY | O_NONBLOCK | (flags & FILE_APPEND ? O_APPEND : 0) | (flags & FILE_CREATE ? O_CREAT : 0) |
         (flags & FILE_TRUNCATE ? O_TRUNC : 0) | (flags & FILE_EXCLUSIVE ? O_EXCL : 0);
}

static bool open_handle(const struct call *call) {
  const struct file_request *request = call->request;
  uint32_t index = 0;
  while (index < MAX_HANDLES && handles[index].used) index++;
  if (index == MAX_HANDLES) return fail(EMFILE);

  int flags = open_flags(request->flags);
  unsigned mode = request->mode == FILE_DEFAULT_MODE ? 0666 : request->mode & 0777;
  struct handle handle = {.used = true, .fd = file_open_path(request, flags, flags & O_CREAT ? mode : 0)};
  if (handle.fd < 0) return false;
  if (request->flags & FILE_FOLDER ? !(handle.folder = fdopendir(handle.fd)) : !takes_offsets(handle.fd)) {
    close_scoped(&handle.fd);
    return false;
  }
  handles[index] = handle;
  size_t mark = frame_begin(&file_answer, 0, FILE_DATA);
  put_u32(&file_answer, index + 1);
  frame_end(&file_answer, mark, 0);
  return true;
}

static bool close_handle(const struct call *call) {
  call->handle->used = false;
  return (call->handle->folder ? closedir(call->handle->folder) : close(call->handle->fd)) == 0;
}

static bool read_at(const struct call *call) {
  size_t most = MIN(call->request->most_bytes, MAX_READ_BYTES);
  size_t mark = frame_begin(&file_answer, 0, FILE_DATA);
  ssize_t count = pread(call->handle->fd, buffer_reserve(&file_answer, most), most, call->offset);
  if (count <= 0) {
    file_answer.end = file_answer.start + mark;
    return count == 0;
  }
  file_answer.end += (size_t)count;
  frame_end(&file_answer, mark, 0);
  return true;
}

static bool write_at(const struct call *call) {
  const struct frame *content = call->request->rest;
  for (size_t done = 0; done < content->left;) {
    ssize_t count = pwrite(call->handle->fd, content->next + done, content->left - done, call->offset + (off_t)done);
    if (count <= 0) return count < 0 ? false : fail(EIO);
    done += (size_t)count;
  }
  return true;
}

static bool next_entries(const struct call *call) {
  if (!call->handle->folder) return fail(ENOTDIR);
  for (int count = 0; count < ENTRIES_AT_ONCE;) {
    errno = 0;
    struct dirent *entry = readdir(call->handle->folder);
    if (!entry) return errno == 0;
    if (file_put_entry(call->request, call->handle->fd, entry->d_name)) count++;
    else if (errno != ENOENT) return false;
  }
  return true;
}

static bool sync_handle(const struct call *call) { return fsync(call->handle->fd) == 0; }

static bool describe(const struct call *call) {
  SCOPED_FD fd = open_subject(call);
  return fd >= 0 && file_put_entry(call->request, fd, "");
}

static struct timespec from_milliseconds(uint64_t ms) {
  return (struct timespec){.tv_sec = (time_t)(ms / 1000), .tv_nsec = (long)(ms % 1000) * 1000000};
}

static bool change(const struct call *call) {
  const struct file_request *request = call->request;
  SCOPED_FD fd = open_subject(call);
  if (fd < 0) return false;
  // By this name, a file can be changed by an owner who may not open it.
  char name[32];
  snprintf(name, sizeof name, "/proc/self/fd/%d", fd);
  if (request->flags & FILE_TRUNCATE && (call->handle ? ftruncate(fd, call->offset) : truncate(name, call->offset)) < 0)
    return false;
  bool gives_away = call->uid != (uid_t)-1 || call->gid != (gid_t)-1;
  if (gives_away && fchownat(fd, "", call->uid, call->gid, AT_EMPTY_PATH) < 0) return false;
  if (request->mode != FILE_DEFAULT_MODE && chmod(name, request->mode & SETTABLE_MODE_BITS) < 0) return false;
  struct timespec times[2] = {from_milliseconds(call->accessed_ms), from_milliseconds(request->modified_ms)};
  return !(request->flags & FILE_SET_TIMES) || utimensat(AT_FDCWD, name, times, 0) == 0;
}

static bool locate(const struct call *call) {
  SCOPED_FD fd = open_subject(call);
  char path[PATH_MAX];
  if (fd < 0 || !path_of(fd, path)) return false;
  size_t mark = frame_begin(&file_answer, 0, FILE_DATA);
  buffer_append(&file_answer, path, strlen(path));
  frame_end(&file_answer, mark, 0);
  return true;
}

static bool make_link(const struct call *call) {
  const char *old_name, *new_name;
  SCOPED_FD old_parent = file_open_parent(call->request->other, &old_name);
  if (old_parent < 0) return false;
  SCOPED_FD new_parent = file_open_parent(call->request->path, &new_name);
  return new_parent >= 0 && linkat(old_parent, old_name, new_parent, new_name, 0) == 0;
}

static bool measure_space(const struct call *call) {
  SCOPED_FD fd = open_subject(call);
  struct statfs space;
  if (fd < 0 || fstatfs(fd, &space) < 0) return false;
  uint64_t numbers[] = {(uint64_t)space.f_frsize, space.f_blocks, space.f_bfree, space.f_bavail, space.f_files,
                        space.f_ffree, (uint64_t)space.f_flags, (uint64_t)space.f_namelen};
  size_t mark = frame_begin(&file_answer, 0, FILE_DATA);
  for (size_t i = 0; i < COUNT(numbers); i++) put_u64(&file_answer, numbers[i]);
  frame_end(&file_answer, mark, 0);
  return true;
}

static bool label(const struct call *call) {
  SCOPED_FD fd = open_subject(call);
  return fd >= 0 && labels_replace(call->request, fd);
}

static bool watch(const struct call *call) {
  SCOPED_FD fd = open_subject(call);
  return fd >= 0 && changes_watch(fd);
}

static bool next_changes(const struct call *call) {
  (void)call;
  return changes_put_next();
}

static const struct {
  bool (*run)(const struct call *);
  bool needs_handle;
} operations[] = {
    [HANDLE_OPEN] = {open_handle, false},         [HANDLE_CLOSE] = {close_handle, true},
    [HANDLE_READ_AT] = {read_at, true},           [HANDLE_WRITE_AT] = {write_at, true},
    [HANDLE_NEXT_ENTRIES] = {next_entries, true}, [HANDLE_SYNC] = {sync_handle, true},
    [HANDLE_DESCRIBE] = {describe, false},        [HANDLE_CHANGE] = {change, false},
    [HANDLE_LOCATE] = {locate, false},            [HANDLE_LINK] = {make_link, false},
    [HANDLE_SPACE] = {measure_space, false},      [HANDLE_LABEL] = {label, false},
    [HANDLE_WATCH] = {watch, false},              [HANDLE_NEXT_CHANGES] = {next_changes, false},
};

int handles_carry_out(uint8_t type, struct file_request *request) {
  if (type >= COUNT(operations) || !operations[type].run) return ENOSYS;
  struct call call = {.request = request};
  uint32_t number = take_u32(request->rest);
  uint64_t offset = take_u64(request->rest);
  call.accessed_ms = take_u64(request->rest);
  call.uid = take_u32(request->rest);
  call.gid = take_u32(request->rest);
  if (request->rest->bad || offset > INT64_MAX - MAX_PAYLOAD_BYTES) return EINVAL;
  call.offset = (off_t)offset;
  if (number > 0 || operations[type].needs_handle) {
    if (number == 0 || number > MAX_HANDLES || !handles[number - 1].used) return EBADF;
    call.handle = &handles[number - 1];
  }
  return operations[type].run(&call) ? 0 : errno;
}
