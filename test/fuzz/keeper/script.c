// An input is a script of what happens round the keeper. A step is `u8 action, u8 kind, u8 index`, which names a file,
// and what the action takes. With the action's top bit, the next step happens before the keeper wakes.
#include <signal.h>
#include <string.h>

#include "file.h"

// seeds.js is the twin.
enum action {
  SEND,      // u16 count, bytes
  FRAME,     // u8 type, u8 channel, u16 count, payload. It spares the fuzzer from getting two lengths to agree.
  FLOOD,     // u16 times, u16 count, bytes
  CONNECT,   // to a listener
  SHUT,      // the peer has no more to say
  HANG_UP,   //
  THROTTLE,  // u16 more bytes that the peer takes, where the largest is no limit
  WAIT,      // u16 ms
  DIE,       // u8 code, or 128 and a signal, for the child of that index
  CALL,      // u16 count, and the memory of a program whose call is the index
  ACTION_COUNT
};
#define WITH_NEXT 0x80
// Enough to wrap a ring and to pass the largest frame.
#define MAX_FLOOD_BYTES (5 * MIB)
// Each is longer than anything waits by default.
#define LAST_WAITS 3
#define LAST_WAIT_MS 100000

static const uint8_t *next, *end;
static size_t flood_left, waits_left;

void script_open(const uint8_t *bytes, size_t count) {
  next = bytes;
  end = bytes + count;
  flood_left = MAX_FLOOD_BYTES;
  waits_left = LAST_WAITS;
}

uint8_t script_byte(void) { return next < end ? *next++ : 0; }

static size_t take_number(void) {
  size_t low = script_byte();
  return low | (size_t)script_byte() << 8;
}

static const uint8_t *take_bytes(size_t *count) {
  *count = take_number();
  *count = MIN(*count, (size_t)(end - next));
  return (next += *count) - *count;
}

static void send_frame(struct file *file) {
  uint8_t type = script_byte(), channel = script_byte();
  size_t count;
  const uint8_t *payload = take_bytes(&count);
  file_feed(file, (uint8_t[]){(uint8_t)count, (uint8_t)(count >> 8), 0, 0, channel, 0, 0, 0, type}, FRAME_HEADER_BYTES);
  file_feed(file, payload, count);
}

static void send_repeated(struct file *file, size_t times) {
  size_t count;
  const uint8_t *bytes = take_bytes(&count);
  size_t total = MIN(times * count, flood_left);
  if (total == 0) return;
  flood_left -= total;
  uint8_t *flood = malloc(total);
  memcpy(flood, bytes, MIN(count, total));
  for (size_t done = count; done < total; done *= 2) memcpy(flood + done, flood, MIN(done, total - done));
  file_feed(file, flood, total);
  free(flood);
}

// What the kernel itself holds cannot be made to misbehave, and nor can a socket of datagrams end.
static void act(enum action action, enum kind kind, uint8_t index) {
  struct file *file = file_of(action == CONNECT ? LISTENER : kind % LISTENER, index);
  bool is_stream = file && file->kind != DATAGRAMS;
  if (action == SEND || action == FLOOD) send_repeated(file, action == FLOOD ? take_number() : 1);
  if (action == FRAME) send_frame(file);
  if (action == CONNECT && file) file->waiting++;
  if ((action == SHUT || action == HANG_UP) && is_stream) file->ended = true;
  if (action == HANG_UP && is_stream) file->hung_up = true;
  if (action == WAIT) now_ms += take_number();
  if (action == THROTTLE) {
    size_t room = take_number();
    if (is_stream && file->kind != LIFELINE) file->room = room == UINT16_MAX ? SIZE_MAX : room;
  } else if (action == DIE) {
    uint8_t code = script_byte();
    child_end(index, code > 128 ? 1 + code % 64 : code << 8);
  } else if (action == CALL) {
    size_t count;
    const uint8_t *memory = take_bytes(&count);
    if (count > 0) sockets_notice(index, memory, count);
  }
}

static void end_everything(void) {
  for (enum kind kind = CLIENT; kind < PORT; kind++)
    for (uint8_t index = 0; index < 64; index++) act(HANG_UP, kind, index);
  while (child_end(0, 0)) continue;
  now_ms += LAST_WAIT_MS;
}

bool script_step(void) {
  if (next == end) {
    if (waits_left-- == 0) return false;
    end_everything();
  }
  for (uint8_t action = WITH_NEXT; action & WITH_NEXT && next < end;) {
    action = script_byte();
    uint8_t kind = script_byte();
    act((action & ~WITH_NEXT) % ACTION_COUNT, kind, script_byte());
  }
  return true;
}
