#include "xattrs.h"

#include <errno.h>
#include <string.h>
#include <sys/xattr.h>

// The kernel's limit, for a file's list of names and for one value.
#define XATTR_BYTES (64 * KIB)
#define MAX_FILE_XATTR_BYTES (512 * KIB)

static char names[XATTR_BYTES];

bool xattrs_put(struct buffer *out, const char *name) {
  static uint8_t value[XATTR_BYTES];
  // Most files have none, and asking for the size spares the kernel a large allocation.
  ssize_t length = llistxattr(name, NULL, 0);
  if (length > 0) length = llistxattr(name, names, sizeof names);
  if (length < 0 && errno != ENOTSUP && errno != ENOENT) return false;
  size_t before = buffer_length(out);
  for (ssize_t at = 0; at < length; at += (ssize_t)strlen(names + at) + 1) {
    ssize_t size = lgetxattr(name, names + at, value, sizeof value);
    if (size < 0) continue;
    put_text(out, names + at);
    put_blob(out, value, (size_t)size);
    errno = E2BIG;
    if (buffer_length(out) - before > MAX_FILE_XATTR_BYTES) return false;
  }
  put_text(out, "");
  return true;
}

bool xattrs_set(int fd, struct frame *frame) {
  for (const char *name; *(name = take_text(frame));) {
    size_t size;
    const uint8_t *value = take_blob(frame, &size);
    if (value && fsetxattr(fd, name, value, size, 0) < 0 && errno != ENOTSUP && errno != EPERM && errno != EACCES &&
        errno != EINVAL)
      return false;
  }
  return true;
}

void xattrs_clear(int fd) {
  ssize_t length = flistxattr(fd, names, sizeof names);
  for (ssize_t at = 0; at < length; at += (ssize_t)strlen(names + at) + 1) fremovexattr(fd, names + at);
}
