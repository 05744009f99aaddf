#include "requests.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "../limits/proc.h"
#include "../limits/usage.h"
#include "../network/supervision.h"
#include "attachment.h"
#include "box.h"
#include "linger.h"
#include "serve.h"
#include "stillness.h"

// A handler returns 0 when it has dealt with the frame, or the refusal to answer with.
typedef enum refusal handler(struct connection *connection, struct frame *frame);

static enum refusal on_hello(struct connection *connection, struct frame *frame) {
  take_u32(frame);  // the client's version: the newer side adapts, and this is the first
  uint32_t rights = take_u32(frame);
  if (frame->bad) return REFUSE_MALFORMED;
  connection->rights = rights & (connection->greeted ? connection->rights : 0xfU);
  connection->greeted = true;
  size_t mark = reply_begin(connection, frame->channel, WELCOME);
  put_u32(&connection->out, PROTOCOL_VERSION);
  put_u32(&connection->out, connection->rights);
  frame_end(&connection->out, mark, 0);
  return 0;
}

static enum refusal on_status(struct connection *connection, struct frame *frame) {
  box_send_state(connection, frame->channel);
  return 0;
}

static enum refusal on_start(struct connection *connection, struct frame *frame) {
  __attribute__((cleanup(command_free))) struct command command = command_take(frame);
  if (frame->bad || command.program != PROGRAM_COMMAND) return REFUSE_MALFORMED;
  enum refusal refusal = box_start(&command);
  return refusal ? refusal : on_status(connection, frame);
}

static enum refusal on_stop(struct connection *connection, struct frame *frame) {
  uint32_t grace_ms = take_u32(frame);
  if (frame->bad) return REFUSE_MALFORMED;
  box_stop(grace_ms, REASON_STOPPED);
  return on_status(connection, frame);
}

// Any other keeper has someone outside who can kill it.
static enum refusal on_abort(struct connection *connection, struct frame *frame) {
  (void)connection, (void)frame;
  if (is_serving_pod()) box_abort();
  return REFUSE_UNSUPPORTED;
}

static enum refusal on_list(struct connection *connection, struct frame *frame) {
  struct buffer *out = &connection->out;
  size_t mark = reply_begin(connection, frame->channel, PROCESSES);
  FOR_EACH(process, &processes, struct process, in_all) {
    if (process->pid == 0 || process->exited || process->worker) continue;
    put_text(out, process->id);
    put_u32(out, (uint32_t)process->pid);
    put_u8(out, process->terminal);
    put_blob(out, process->label.bytes, buffer_length(&process->label));
  }
  frame_end(out, mark, 0);
  return 0;
}

static enum refusal on_measure(struct connection *connection, struct frame *frame) {
  if (getpid() != 1) return REFUSE_UNSUPPORTED;
  struct usage usage = usage_measure();
  size_t mark = reply_begin(connection, frame->channel, USAGE);
  put_u64(&connection->out, usage.memory_bytes);
  put_u64(&connection->out, usage.cpu_ms);
  put_u32(&connection->out, usage.threads);
  frame_end(&connection->out, mark, 0);
  return 0;
}

// Each command leads a session, and it is those in it that a hang-up would reach.
static enum refusal on_census(struct connection *connection, struct frame *frame) {
  const struct process *process = process_find(take_text(frame));
  if (frame->bad) return REFUSE_MALFORMED;
  if (!process || process->pid == 0 || process->exited) return REFUSE_NOT_FOUND;
  SCOPED_LISTING listing = list_processes();
  if (!listing) return REFUSE_SYSTEM;
  uint32_t count = 0;
  for (pid_t pid; (pid = listing_next(listing));) count += getsid(pid) == process->pid;
  size_t mark = reply_begin(connection, frame->channel, SESSION);
  put_u32(&connection->out, count);
  frame_end(&connection->out, mark, 0);
  return 0;
}

static enum refusal on_spawn(struct connection *connection, struct frame *frame) {
  struct attach_request request = attach_request_take(frame);
  __attribute__((cleanup(command_free))) struct command command = command_take(frame);
  if (frame->bad || !command.argv[0] || attachment_find(connection, frame->channel)) return REFUSE_MALFORMED;
  if (command.program == PROGRAM_TRUST && !(connection->rights & RIGHT_MANAGE)) return REFUSE_FORBIDDEN;

  // An id that is already there means that the request was resent: it must not run twice.
  struct process *process = process_find(request.process_id);
  if (!process) {
    bool early = box_phase() == PHASE_PREPARED && command_tends_files(&command);
    if ((box_phase() != PHASE_RUNNING && !early) || main_process->exited) return REFUSE_NOT_RUNNING;
    if (stillness_pausing() && !command_tends_files(&command)) return REFUSE_PAUSED;
    if (attachments_full() || !(process = process_create(request.process_id))) return REFUSE_LIMIT;
    enum refusal refusal = process_start(process, &command);
    if (refusal) {
      process->seen = true;
      process_exited(process, (struct exit_status){0});
      return refusal;
    }
  }
  attachment_open(connection, frame->channel, process, &request);
  return 0;
}

static enum refusal on_attach(struct connection *connection, struct frame *frame) {
  struct attach_request request = attach_request_take(frame);
  if (frame->bad || attachment_find(connection, frame->channel)) return REFUSE_MALFORMED;
  struct process *process = process_find(request.process_id);
  if (!process) return REFUSE_NOT_FOUND;
  attachment_open(connection, frame->channel, process, &request);
  return 0;
}

// Frames on an attachment's channel have no reply. One for a channel that has just closed is harmless.
static enum refusal on_channel_frame(struct connection *connection, struct frame *frame) {
  struct attachment *attachment = attachment_find(connection, frame->channel);
  if (!attachment && frame->type == DETACH) stillness_withdraw(connection, frame->channel);
  if (!attachment) return 0;
  if (frame->type == DETACH) {
    bool saw_end = take_u8(frame);
    if (frame->bad) return REFUSE_MALFORMED;
    attachment_detach(attachment, saw_end);
    return 0;
  }
  uint8_t stream = frame->type == ACK ? take_u8(frame) : 0;
  uint64_t offset = take_u64(frame);
  if (frame->bad) return REFUSE_MALFORMED;
  bool valid = frame->type == ACK     ? attachment_acknowledge(attachment, stream, offset)
               : frame->type == INPUT ? attachment_input(attachment, offset, frame->next, frame->left)
                                      : attachment_end_input(attachment, offset);
  return valid ? 0 : REFUSE_MALFORMED;
}

static enum refusal on_control(struct connection *connection, struct frame *frame) {
  struct process *process = process_find(take_text(frame));
  uint32_t value = take_u32(frame);
  uint32_t rows = frame->type == RESIZE ? take_u32(frame) : 0;
  uint32_t most = frame->type == SIGNAL ? NSIG - 1 : frame->type == RESIZE ? UINT16_MAX : STREAM_COUNT - 1;
  if (frame->bad || value > most || rows > most) return REFUSE_MALFORMED;
  if (!process) return REFUSE_NOT_FOUND;

  if (frame->type == SIGNAL) process_signal(process, (int)value);
  else if (frame->type == RESIZE)
    process_resize(process, (struct winsize){.ws_col = (unsigned short)value, .ws_row = (unsigned short)rows});
  else if (!process->terminal) watch_close(&process->output[value].watch);
  if (frame->type == SIGNAL) stillness_disturb();
  process_touch(process);
  reply_empty(connection, frame->channel, DONE);
  return 0;
}

static const struct {
  handler *handle;
  uint32_t rights;
} requests[] = {
    [HELLO] = {on_hello, 0},
    [STATUS] = {on_status, RIGHT_OBSERVE},
    [START] = {on_start, RIGHT_MANAGE},
    [STOP] = {on_stop, RIGHT_MANAGE},
    [LIST] = {on_list, RIGHT_OBSERVE},
    [SPAWN] = {on_spawn, RIGHT_USE},
    [ATTACH] = {on_attach, RIGHT_OBSERVE},
    [DETACH] = {on_channel_frame, 0},
    [ACK] = {on_channel_frame, 0},
    [INPUT] = {on_channel_frame, RIGHT_USE},
    [INPUT_END] = {on_channel_frame, RIGHT_USE},
    [SIGNAL] = {on_control, RIGHT_USE},
    [RESIZE] = {on_control, RIGHT_USE},
    [CLOSE_OUTPUT] = {on_control, RIGHT_USE},
    [REVISE] = {on_revise, RIGHT_MANAGE},
    [SUPERVISE] = {on_supervise, RIGHT_SUPERVISE},
    [APPLIED] = {on_applied, RIGHT_SUPERVISE},
    [DENY] = {on_deny, RIGHT_SUPERVISE},
    [CARRY] = {on_carry, RIGHT_SUPERVISE},
    [CLOSED] = {on_closed, RIGHT_SUPERVISE},
    [PAUSE] = {on_pause, RIGHT_MANAGE},
    [RESUME] = {on_resume, RIGHT_MANAGE},
    [FREEZE] = {on_freeze, RIGHT_MANAGE},
    [THAW] = {on_thaw, 0},
    [MEASURE] = {on_measure, RIGHT_OBSERVE},
    [FENCE] = {on_fence, RIGHT_SUPERVISE},
    [LINGER] = {on_linger, RIGHT_MANAGE},
    [CENSUS] = {on_census, RIGHT_OBSERVE},
    [ABORT] = {on_abort, RIGHT_MANAGE},
};

static enum refusal dispatch(struct connection *connection, struct frame *frame) {
  if (frame->type >= COUNT(requests) || !requests[frame->type].handle) return REFUSE_UNSUPPORTED;
  if (requests[frame->type].rights & ~connection->rights) return REFUSE_FORBIDDEN;
  bool starts = frame->type == SPAWN || (frame->type == START && box_phase() == PHASE_PREPARED);
  if (starts && stillness_freezing()) return stillness_postpone(connection, frame);
  return requests[frame->type].handle(connection, frame);
}

void handle_request(struct connection *connection, struct frame *frame) {
  enum refusal refusal = connection->greeted || frame->type == HELLO ? dispatch(connection, frame) : 0;
  // Otherwise a relayed client could send the greeting that counts.
  if (!connection->greeted) connection_close(connection);
  else if (refusal) reply_error(connection, frame->channel, refusal, refusal == REFUSE_SYSTEM ? errno : 0);
}
