// Descriptors, epoll and the clock, all in memory. Whenever the keeper would sleep, the script takes a step.
#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "../../../keeper/serve/protocol.h"
#include "file.h"

#define FIRST_FD 3
// Few enough that a script can use them up.
#define MAX_FILES 64
// The keeper wakes this often with no byte moved and no step taken only if it spins.
#define MAX_IDLE_TURNS 2000
// A flood that is read a byte or two at a time would take seconds, and show nothing new.
#define MAX_TURNS 10000

static struct file files[MAX_FILES];
static uint64_t last_inode;
static unsigned turns, idle_turns;
static jmp_buf the_end;
uint64_t now_ms, replies_seen[4];

void fail(const char *what) {
  fprintf(stderr, "fuzz: this does not hold: %s\n", what);
  abort();
}

void unmodelled(void) { fail("the keeper calls only what test/fuzz/keeper has a model of"); }
long do_nothing(void) { return 0; }

static int refuse(int error) {
  errno = error;
  return -1;
}

int file_open(enum kind kind) {
  for (int fd = FIRST_FD; fd < MAX_FILES; fd++) {
    if (files[fd].is_open) continue;
    files[fd] = (struct file){.is_open = true, .kind = kind, .inode = ++last_inode, .room = SIZE_MAX};
    return fd;
  }
  return refuse(EMFILE);
}

struct file *file_at(int fd) {
  CHECK(fd >= 0 && fd < MAX_FILES && files[fd].is_open);
  return &files[fd];
}

struct file *file_of(enum kind kind, size_t index) {
  struct file *found[MAX_FILES];
  size_t count = 0;
  for (struct file *file = files; file < files + MAX_FILES; file++) {
    if (!file->is_open || file->kind != kind) continue;
    size_t at = count++;
    for (; at > 0 && found[at - 1]->inode > file->inode; at--) found[at] = found[at - 1];
    found[at] = file;
  }
  return count ? found[index % count] : NULL;
}

void file_feed(struct file *file, const void *bytes, size_t count) {
  if (!file || file->ended || count == 0) return;
  if (file->start == file->end) file->start = file->end = 0;
  file->bytes = realloc(file->bytes, file->end + count);
  memcpy(file->bytes + file->end, bytes, count);
  file->end += count;
}

int model_close(int fd) {
  struct file *file = file_at(fd);
  CHECK(!file->events);
  free(file->bytes);
  file->is_open = false;
  idle_turns = 0;
  return 0;
}

ssize_t model_recv(int fd, void *bytes, size_t most, int flags) {
  if (fd < 0) return refuse(EBADF);
  struct file *file = file_at(fd);
  if (file->start == file->end) return file->ended ? 0 : refuse(EAGAIN);
  size_t count = MIN(most, file->end - file->start);
  memcpy(bytes, file->bytes + file->start, count);
  if (flags & MSG_PEEK) return (ssize_t)count;
  file->start = file->kind == DATAGRAMS ? file->end : file->start + count;
  if (count > 0) idle_turns = 0;
  return (ssize_t)count;
}

ssize_t model_read(int fd, void *bytes, size_t most) { return model_recv(fd, bytes, most, 0); }
ssize_t model_pread(int fd, void *bytes, size_t most) { return fd < 0 ? refuse(EBADF) : model_read(fd, bytes, most); }

ssize_t model_readv(int fd, const struct iovec spans[2]) {
  ssize_t first = model_read(fd, spans[0].iov_base, spans[0].iov_len);
  ssize_t second = first > 0 ? model_read(fd, spans[1].iov_base, spans[1].iov_len) : 0;
  return first + MAX(second, 0);
}

ssize_t model_write(int fd, const void *bytes, size_t most) {
  static uint8_t sink[64 * KIB];
  if (fd == STDERR_FILENO) fprintf(stderr, "%.*s", (int)most, (const char *)bytes), fail("the keeper does not die");
  if (fd < 0) return refuse(EBADF);
  struct file *file = file_at(fd);
  if (file->hung_up) return refuse(EPIPE);
  size_t count = MIN(most, file->room);
  if (count == 0) return most ? refuse(EAGAIN) : 0;
  // So that the sanitizer sees each byte read.
  for (size_t at = 0; at < count; at += sizeof sink) {
    memcpy(sink, (const uint8_t *)bytes + at, MIN(count - at, sizeof sink));
    __asm__ volatile("" : : "r"(sink) : "memory");
  }
  file->room -= count;
  idle_turns = 0;
  return (ssize_t)count;
}

static void follow_replies(struct file *client, const uint8_t *bytes, size_t count) {
  for (size_t at = 0; at < count;) {
    size_t skipped = MIN(client->payload_left, count - at);
    client->payload_left -= skipped;
    if ((at += skipped) == count) return;
    client->header[client->header_bytes++] = bytes[at++];
    if (client->header_bytes < FRAME_HEADER_BYTES) continue;
    struct frame reply = frame_parse(client->header);
    CHECK(reply.left <= MAX_PAYLOAD_BYTES && reply.type >= WELCOME);
    replies_seen[reply.type / 64] |= (uint64_t)1 << reply.type % 64;
    client->header_bytes = 0;
    client->payload_left = reply.left;
  }
}

// Only replies are sent this way.
ssize_t model_writev(int fd, const struct iovec *parts, int count) {
  ssize_t total = 0;
  for (int i = 0; i < count; i++) {
    ssize_t sent = model_write(fd, parts[i].iov_base, parts[i].iov_len);
    if (sent < 0) return total ? total : -1;
    follow_replies(file_at(fd), parts[i].iov_base, (size_t)sent);
    total += sent;
  }
  return total;
}

int model_ioctl(int fd, unsigned long request, int *result) {
  const struct file *file = file_at(fd);
  if (request == FIONREAD) *result = (int)(file->end - file->start);
  return request == TIOCGPTPEER ? file_open(OTHER) : 0;
}

int model_fcntl(int fd, int request) {
  struct file *file = file_at(fd);
  int copy = request == F_DUPFD_CLOEXEC ? file_open(file->kind) : 0;
  if (copy > 0) files[copy].inode = file->inode, files[copy].family = file->family;
  return copy;
}

int model_fstat(int fd, struct stat *status) {
  if (fd < 0) return refuse(EBADF);
  *status = (struct stat){.st_ino = file_at(fd)->inode, .st_mode = S_IFSOCK, .st_size = (off_t)(now_ms >> 14)};
  return 0;
}

int model_clock_gettime(clockid_t clock, struct timespec *time) {
  (void)clock;
  *time = (struct timespec){(time_t)(now_ms / 1000), (long)(now_ms % 1000 * 1000000)};
  return 0;
}

int model_epoll_create1(void) { return file_open(OTHER); }

int model_epoll_ctl(int epoll, int operation, int fd, const struct epoll_event *event) {
  struct file *file = file_at(fd);
  CHECK(file_at(epoll) && (operation == EPOLL_CTL_ADD) == !file->events);
  file->events = event->events;
  file->watch = event->data.ptr;
  return 0;
}

static int list_ready(struct epoll_event *events, int most) {
  int count = 0;
  for (const struct file *file = files; file < files + MAX_FILES && count < most; file++) {
    if (!file->is_open || !file->events) continue;
    bool is_readable = file->start < file->end || file->ended || file->waiting;
    uint32_t ready = (is_readable ? EPOLLIN : 0U) | (file->room || file->hung_up ? EPOLLOUT : 0U);
    ready = (ready & file->events) | (file->hung_up ? EPOLLHUP : 0U);
    if (ready) events[count++] = (struct epoll_event){ready, {.ptr = file->watch}};
  }
  return count;
}

void model__exit(int status) {
  (void)status;
  longjmp(the_end, 1);
}

int model_epoll_wait(int epoll, struct epoll_event *events, int most, int timeout_ms) {
  CHECK(file_at(epoll) && ++idle_turns < MAX_IDLE_TURNS);
  if (++turns == MAX_TURNS) model__exit(0);
  now_ms++;
  int count = list_ready(events, most);
  if (count > 0 || timeout_ms == 0) return count;
  idle_turns = 0;
  if (!script_step()) model__exit(0);
  return list_ready(events, most);
}

void kernel_run(void (*keeper)(void)) {
  now_ms = 1000000;
  last_inode = turns = idle_turns = 0;
  children_reset();
  if (!setjmp(the_end)) keeper();
  for (struct file *file = files; file < files + MAX_FILES; file++) {
    if (file->is_open && file->events) memory_reach((uintptr_t)file->watch);
    if (file->is_open) free(file->bytes);
    file->is_open = false;
  }
}
