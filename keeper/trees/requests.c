#include "requests.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "change.h"
#include "protocol.h"
#include "top.h"
#include "walk.h"

#define READ_BYTES (256 * KIB)

static struct buffer input, output;

static void await_input(size_t count) {
  while (buffer_length(&input) < count) {
    ssize_t got = MUST(read(STDIN_FILENO, buffer_reserve(&input, READ_BYTES), READ_BYTES), "receive a request");
    if (got == 0) _exit(0);
    input.end += (size_t)got;
  }
}

// Unlike `frame_receive`, it takes many small frames in one read. The frame lives until the next call.
static struct frame next_request(void) {
  await_input(FRAME_HEADER_BYTES);
  struct frame frame = frame_parse(input.bytes + input.start);
  input.start += FRAME_HEADER_BYTES;
  frame.bad = frame.left > MAX_PAYLOAD_BYTES;
  check_request(&frame);
  await_input(frame.left);
  frame.next = input.bytes + input.start;
  input.start += frame.left;
  return frame;
}

// Returns whether the request has an answer.
static bool carry_out(struct frame *request) {
  switch (request->type) {
    case TREE_WALK: walk_begin(request, &output); return true;
    case TREE_MORE: walk_on(request->channel, &output); return true;
    case TREE_DROP: walk_drop(request->channel); return false;
    case TREE_MAKE: change_make(request); return false;
    case TREE_DATA: change_add_data(request->next, request->left); return false;
    case TREE_ZEROS: change_add_zeros(take_u64(request)); return false;
    case TREE_SETTLE: change_settle(request); return false;
    case TREE_REMOVE: change_remove(request); return false;
    case TREE_FINISH: change_finish(take_u8(request)); return true;
    default: errno = EPROTO; die("receive a request");
  }
}

static void begin_answer(const struct frame *request) {
  output.end = 0;
  frame_begin(&output, request->channel, request->type);
}

static void send_answer(void) {
  frame_end(&output, 0, 0);
  if (!write_all(STDOUT_FILENO, output.bytes, output.end)) _exit(0);
}

void serve_tree(void) {
  close_from(3);
  struct frame request = next_request();
  top_open(&request);
  // A change of ids clears this, so it comes after. If the client has gone already, the answer cannot be sent.
  MUST(prctl(PR_SET_PDEATHSIG, SIGKILL), "follow the client");
  begin_answer(&request);
  send_answer();
  for (;;) {
    request = next_request();
    begin_answer(&request);
    if (carry_out(&request)) send_answer();
  }
}
