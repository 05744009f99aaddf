#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "../base/ids.h"
#include "../base/tree.h"
#include "tools.h"

int remove_mapped(const char *path) {
  static struct buffer storage;
  struct frame frame;
  if (!frame_receive(STDIN_FILENO, &storage, &frame)) die("receive the ids");
  struct ids ids = ids_take(&frame);
  if (frame.bad) die("receive the ids");
  ids_enter(&ids);

  char copy[PATH_MAX];
  const char *name;
  snprintf(copy, sizeof copy, "%s", path);
  SCOPED_FD parent = open(split_path(copy, &name), O_PATH | O_DIRECTORY | O_CLOEXEC);
  if ((parent < 0 || !remove_tree(parent, name, REMOVE_FORCE)) && errno != ENOENT) die("delete %s", path);
  return 0;
}
