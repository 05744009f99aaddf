#include "labels.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>

#include "../base/kernel.h"

// Linux's own limit on a file's names.
#define MAX_NAMES_BYTES (64 * KIB)
// Twice what ext4 keeps. A label that would go past it is left out, so that a listing stays near its usual size.
#define MAX_TOLD_BYTES (8 * KIB)

static char names[MAX_NAMES_BYTES];

static bool is_label(const struct file_request *request, const char *name) {
  return strncmp(name, request->other, strlen(request->other)) == 0;
}

void labels_put(const struct file_request *request, int dir, const char *name) {
  // No call takes a folder and a name. Without a name, the link in /proc is the one that has to be followed.
  char path[PATH_MAX], value[MAX_TOLD_BYTES];
  snprintf(path, sizeof path, "/proc/self/fd/%d%s%s", dir, *name ? "/" : "", name);
  ssize_t length = (*name ? llistxattr : listxattr)(path, names, sizeof names);
  size_t room = sizeof value;
  for (char *each = names; each < names + MAX(length, 0); each += strlen(each) + 1) {
    if (!is_label(request, each) || strlen(each) >= room) continue;
    ssize_t size = (*name ? lgetxattr : getxattr)(path, each, value, room - strlen(each));
    if (size < 0) continue;
    put_text(&file_answer, each + strlen(request->other));
    put_blob(&file_answer, value, (size_t)size);
    room -= strlen(each) + (size_t)size;
  }
}

bool labels_replace(const struct file_request *request, int fd) {
  char path[32];
  snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
  ssize_t length = listxattr(path, names, sizeof names);
  for (char *each = names; each < names + MAX(length, 0); each += strlen(each) + 1)
    if (is_label(request, each) && removexattr(path, each) < 0) return false;
  while (request->rest->left > 0) {
    const char *key = take_text(request->rest), *value = take_text(request->rest);
    errno = EINVAL;
    if (request->rest->bad) return false;
    // One that is cut short here is still far longer than Linux takes.
    snprintf(names, sizeof names, "%s%s", request->other, key);
    if (setxattr(path, names, value, strlen(value), 0) < 0) return false;
  }
  return true;
}
