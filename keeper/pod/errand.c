// What a gateway asks of a Pod's door, and not of its keeper. It runs in the door's container, once for each request.
// docs/protocol.md has the frames, and src/box/drivers/kubernetes/errands.ts is the twin.
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "../isolate/state.h"
#include "pod.h"

enum errand { ERRAND_REPORT = 1, ERRAND_REMAINS = 2, ERRAND_PROBE = 3 };
// One packet may be lost on its way, so silence counts only after several.
#define PROBES 3

static struct buffer out;

static void put_report(void) {
  SCOPED_FD report = MUST(open(POD_REPORT, O_RDONLY), "open the report");
  for (ssize_t count; (count = MUST(read(report, buffer_reserve(&out, KIB), KIB), "read the report")) > 0;)
    out.end += (size_t)count;
}

static void put_tail(struct ring *ring) {
  size_t count = MIN(ring->end - MIN(ring->start, ring->end), RING_BYTES);
  struct iovec spans[2];
  ring_spans(ring, ring->end - count, count, spans);
  put_u64(&out, ring->end - count);
  put_u32(&out, (uint32_t)count);
  for (size_t i = 0; i < COUNT(spans); i++) buffer_append(&out, spans[i].iov_base, spans[i].iov_len);
}

static void put_remains(void) {
  SCOPED_FD file = MUST(open(POD_LEDGER, O_RDONLY), "open the ledger");
  bool is_alive = state_holder(file, INNER_HALF) != 0;
  put_u8(&out, is_alive);
  if (is_alive) return;
  struct ledger *ledger = mmap(NULL, sizeof *ledger, PROT_READ, MAP_SHARED, file, 0);
  if (ledger == MAP_FAILED) die("map the ledger");
  put_u8(&out, ledger->reason);
  buffer_append(&out, &ledger->exit, sizeof ledger->exit);
  put_u64(&out, ledger->started_at_ms);
  put_u64(&out, ledger->finished_at_ms);
  for (int i = 0; i < STREAM_COUNT; i++) put_tail(&ledger->output[i]);
}

static bool connects(const struct sockaddr *to, socklen_t size, int patience_ms) {
  SCOPED_FD fd = MUST(socket(to->sa_family, SOCK_STREAM | SOCK_NONBLOCK, 0), "make a socket");
  if (connect(fd, to, size) == 0) return true;
  if (errno != EINPROGRESS) return false;
  int error = ETIMEDOUT;
  if (MUST(poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, patience_ms), "wait for a connection") > 0)
    MUST(getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error}), "wait for a connection");
  return error == 0;
}

static void put_probe(struct frame *frame) {
  const char *address = take_text(frame);
  in_port_t port = htons((uint16_t)take_u32(frame));
  int each_ms = (int)(take_u32(frame) / PROBES);
  struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = port};
  struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = port};
  bool is_v4 = inet_pton(AF_INET, address, &v4.sin_addr) == 1, reached = false;
  errno = EINVAL;
  if (frame->bad || (!is_v4 && inet_pton(AF_INET6, address, &v6.sin6_addr) != 1)) die("read the errand");
  for (int i = 0; i < PROBES && !reached; i++)
    reached = is_v4 ? connects((void *)&v4, sizeof v4, each_ms) : connects((void *)&v6, sizeof v6, each_ms);
  put_u8(&out, reached);
}

int run_errand(const char *folder) {
  static struct buffer in;
  struct frame frame;
  MUST(chdir(folder), "enter the door's folder");
  if (!frame_receive(STDIN_FILENO, &in, &frame)) return 125;
  size_t mark = frame_begin(&out, 0, frame.type);
  if (frame.type == ERRAND_REPORT) put_report();
  else if (frame.type == ERRAND_REMAINS) put_remains();
  else if (frame.type == ERRAND_PROBE) put_probe(&frame);
  else return 125;
  frame_end(&out, mark, 0);
  return write_all(STDOUT_FILENO, out.bytes + out.start, buffer_length(&out)) ? 0 : 125;
}
