#include "changes.h"

#include <stdio.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "../base/kernel.h"
#include "files.h"
#include "protocol.h"

#define WATCHED (IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVE | IN_DELETE_SELF | IN_MOVE_SELF)

static int queue = -1;

bool changes_watch(int fd) {
  if (queue < 0 && (queue = inotify_init1(IN_CLOEXEC)) < 0) return false;
  char path[32];
  snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
  int watch = inotify_add_watch(queue, path, WATCHED | IN_ONLYDIR | IN_EXCL_UNLINK);
  if (watch < 0) return false;
  size_t mark = frame_begin(&file_answer, 0, FILE_DATA);
  put_u32(&file_answer, (uint32_t)watch);
  frame_end(&file_answer, mark, 0);
  return true;
}

bool changes_put_next(void) {
  static _Alignas(struct inotify_event) char events[64 * KIB];
  ssize_t length = read(queue, events, sizeof events);
  for (size_t at = 0; (ssize_t)at < length;) {
    const struct inotify_event *event = (const void *)(events + at);
    size_t mark = frame_begin(&file_answer, 0, FILE_DATA);
    put_u32(&file_answer, (uint32_t)event->wd);
    put_u32(&file_answer, event->mask);
    put_text(&file_answer, event->len ? event->name : "");
    frame_end(&file_answer, mark, 0);
    at += sizeof *event + event->len;
  }
  return length >= 0;
}
