#include "connection.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "../network/supervision.h"
#include "attachment.h"
#include "requests.h"
#include "stillness.h"

// A client with this much unread is not listened to until it catches up, so it cannot grow the queue by asking.
#define MAX_BACKLOG_BYTES MIB
#define READ_BYTES (8 * KIB)
// Room for a few of the largest output frames, so that the keeper and a fast client run side by side.
#define SOCKET_BUFFER_BYTES (512 * KIB)

struct node connections = EMPTY_LIST(connections);
static struct node touched = EMPTY_LIST(touched);
static size_t connection_count;

static void touch(struct connection *connection) {
  if (list_empty(&connection->in_touched)) list_append(&touched, &connection->in_touched);
}

void connection_close(struct connection *connection) {
  watch_close(&connection->watch);
  supervision_forget(connection);
  touch(connection);
}

int connection_surrender(struct connection *connection) {
  connection_send(connection, NULL);
  int fd = connection->blocked ? -1 : connection->watch.fd;
  watch_for(&connection->watch, 0);
  if (fd >= 0) connection->watch.fd = -1;
  connection_close(connection);
  return fd;
}

static bool accepts_requests(const struct connection *connection) {
  return connection->watch.fd >= 0 && buffer_length(&connection->out) < MAX_BACKLOG_BYTES;
}

// Handles the whole frames in `in`, and returns how many bytes the next one lacks.
static size_t handle_frames(struct connection *connection) {
  struct buffer *in = &connection->in;
  while (accepts_requests(connection) && buffer_length(in) >= FRAME_HEADER_BYTES) {
    struct frame frame = frame_parse(in->bytes + in->start);
    size_t size = FRAME_HEADER_BYTES + frame.left;
    if (frame.left > MAX_PAYLOAD_BYTES) {
      connection_close(connection);
    } else if (buffer_length(in) < size) {
      return size - buffer_length(in);
    } else {
      handle_request(connection, &frame);
      buffer_consume(in, size);
    }
  }
  return 0;
}

static void on_ready(struct watch *watch, uint32_t events) {
  struct connection *connection = OWNER(watch, struct connection, watch);
  touch(connection);
  if (events & (EPOLLOUT | EPOLLHUP | EPOLLERR)) {
    connection->blocked = false;
    connection_send(connection, NULL);
    attachments_wake(connection);
  }
  size_t lacking = handle_frames(connection);
  if (!accepts_requests(connection)) return;

  size_t room = MAX(lacking, READ_BYTES);
  ssize_t count = read(watch->fd, buffer_reserve(&connection->in, room), room);
  if (count > 0) {
    connection->in.end += (size_t)count;
    handle_frames(connection);
  } else if (count == 0 || errno != EAGAIN) {
    connection_close(connection);
  }
}

void connection_adopt(int fd) {
  if (connection_count >= MAX_CONNECTIONS || fcntl(fd, F_SETFL, O_NONBLOCK) < 0) {
    close(fd);
    return;
  }
  // Only a matter of speed, so a refusal is fine.
  setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){SOCKET_BUFFER_BYTES}, sizeof(int));
  struct connection *connection = allocate(sizeof *connection);
  connection->watch = (struct watch){.fd = fd, .ready = on_ready};
  list_init(&connection->in_touched);
  list_init(&connection->attachments);
  list_append(&connections, &connection->in_all);
  connection_count++;
  watch_for(&connection->watch, EPOLLIN);
}

size_t reply_begin(struct connection *connection, uint32_t channel, enum reply type) {
  touch(connection);
  return frame_begin(&connection->out, channel, (uint8_t)type);
}

void reply_empty(struct connection *connection, uint32_t channel, enum reply type) {
  frame_end(&connection->out, reply_begin(connection, channel, type), 0);
}

void reply_error(struct connection *connection, uint32_t channel, enum refusal refusal, int system_error) {
  size_t mark = reply_begin(connection, channel, ERROR);
  put_u8(&connection->out, (uint8_t)refusal);
  put_u32(&connection->out, (uint32_t)system_error);
  frame_end(&connection->out, mark, 0);
}

void connection_send(struct connection *connection, const struct iovec spans[2]) {
  struct buffer *out = &connection->out;
  struct iovec parts[3] = {{out->bytes ? out->bytes + out->start : NULL, buffer_length(out)}};
  if (spans) parts[1] = spans[0], parts[2] = spans[1];
  size_t total = parts[0].iov_len + parts[1].iov_len + parts[2].iov_len;

  size_t sent = 0;
  if (total > 0 && !connection->blocked) {
    ssize_t count = writev(connection->watch.fd, parts, COUNT(parts));
    // A client that is gone may have sent last requests: discard its replies, and let the read see the end.
    sent = count >= 0 ? (size_t)count : errno == EAGAIN ? 0 : total;
    connection->blocked = sent < total;
  }
  for (size_t i = 0; i < COUNT(parts); i++) {
    size_t taken = MIN(sent, parts[i].iov_len);
    sent -= taken;
    if (i == 0) buffer_consume(out, taken);
    else if (taken < parts[i].iov_len)
      buffer_append(out, (uint8_t *)parts[i].iov_base + taken, parts[i].iov_len - taken);
  }
}

static void destroy(struct connection *connection) {
  attachments_orphan(connection);
  stillness_forget(connection);
  list_remove(&connection->in_all);
  buffer_free(&connection->in);
  buffer_free(&connection->out);
  free(connection);
  connection_count--;
}

bool connections_touched(void) { return !list_empty(&touched); }

void connections_settle(void) {
  FOR_EACH(connection, &touched, struct connection, in_touched) {
    list_remove(&connection->in_touched);
    if (connection->watch.fd < 0) {
      destroy(connection);
      continue;
    }
    // Requests that were held back by the backlog are taken up on the next writable event.
    bool held_back = !accepts_requests(connection);
    connection_send(connection, NULL);
    watch_for(&connection->watch, (accepts_requests(connection) ? EPOLLIN : 0U) |
                                      (connection->blocked || held_back ? EPOLLOUT : 0U));
  }
}
