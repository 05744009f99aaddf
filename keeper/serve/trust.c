// The worker that makes a box trust more certificate authorities. The box may have put anything at these paths, so it
// writes only to plain files, and never waits.
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../base/kernel.h"
#include "../base/util.h"
#include "workers.h"

static int open_plain(const char *path, int flags) {
  int fd = open_resolving(AT_FDCWD, path, flags | O_NOFOLLOW | O_NONBLOCK, flags & O_CREAT ? 0644 : 0, NO_MAGIC_LINKS);
  struct stat status;
  if (fd < 0 || (fstat(fd, &status) == 0 && S_ISREG(status.st_mode))) return fd;
  close(fd);
  errno = EINVAL;
  return -1;
}

static bool holds(const char *path, const char *text) {
  size_t length = strlen(text);
  SCOPED_FD fd = open_plain(path, O_RDONLY);
  char *content = allocate(length + 1);  // the worker is about to exit
  return fd >= 0 && read(fd, content, length + 1) == (ssize_t)length && memcmp(content, text, length) == 0;
}

static bool put(const char *path, int flags, const char *text) {
  SCOPED_FD fd = open_plain(path, O_WRONLY | flags);
  return fd >= 0 && write_all(fd, text, strlen(text));
}

static bool make_file(const char *path, const char *text) {
  char name[PATH_MAX];
  SCOPED_FD folder = make_parent(AT_FDCWD, path, NO_MAGIC_LINKS, name);
  return folder >= 0 && put(path, O_CREAT | O_EXCL, text);
}

static bool make_link(const char *target, const char *path) {
  char name[PATH_MAX];
  SCOPED_FD folder = make_parent(AT_FDCWD, path, NO_MAGIC_LINKS, name);
  return folder >= 0 && (symlinkat(target, folder, name) == 0 || errno == EEXIST);
}

// Returns the first of `bundles` that is there. With none, the first is made, for the box may yet install the usual
// authorities there; failing that, it returns `fallback`. Null on a failure.
static const char *add_to_bundle(char **bundles, const char *text, const char *fallback) {
  for (char **bundle = bundles; *bundle && **bundle; bundle++) {
    SCOPED_FD fd = open_plain(*bundle, O_RDONLY);
    if (fd < 0) continue;
    // Fedora's is read-only even for its owner.
    bool added = !*text || put(*bundle, O_APPEND, text) ||
                 (errno == EACCES && fchmod(fd, 0644) == 0 && put(*bundle, O_APPEND, text));
    return added ? *bundle : NULL;
  }
  return *bundles && make_file(*bundles, text) ? *bundles : fallback;
}

void install_trust(char **words) {
  if (!words[1] || !words[2]) _exit(EINVAL);
  const char *certificates = words[0], *own_file = words[1], *link = words[2];
  if (holds(own_file, certificates)) _exit(0);
  const char *bundle = add_to_bundle(words + 3, certificates, own_file);
  if (!bundle || !make_link(bundle, link) || !put(own_file, O_CREAT | O_TRUNC, certificates)) _exit(errno);
  // These follow an empty word. They matter only if the bundle is ever made anew, so one that fails is passed over.
  bool is_anchor = false;
  for (char **word = words + 3; *word; word++) {
    if (is_anchor) make_link(own_file, *word);
    is_anchor |= !**word;
  }
  _exit(0);
}
