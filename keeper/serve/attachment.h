// One client's view of one process: a cursor in each output stream, and a queue of input.
#pragma once

#include "connection.h"
#include "process.h"

#define MAX_ATTACHMENTS 4096

// What a client says to attach. Sending the same key again, on any connection, resumes.
struct attach_request {
  const char *process_id;
  uint64_t key;
  enum pacing pacing;
  uint32_t hold_ms;  // how long the attachment outlives a lost link
  uint64_t output_offsets[STREAM_COUNT];
  uint64_t input_offset;
};

struct attachment;

struct attach_request attach_request_take(struct frame *frame);
bool attachments_full(void);
// Answers on `channel`, with ATTACHED or an error.
void attachment_open(struct connection *connection, uint32_t channel, struct process *process,
                     const struct attach_request *request);
struct attachment *attachment_find(struct connection *connection, uint32_t channel);

// Only the client knows `saw_end`: its detach may have crossed the END on the wire.
void attachment_detach(struct attachment *attachment, bool saw_end);
// These three return false if the client broke the protocol.
bool attachment_acknowledge(struct attachment *attachment, uint8_t stream, uint64_t offset);
bool attachment_input(struct attachment *attachment, uint64_t offset, const uint8_t *bytes, size_t count);
bool attachment_end_input(struct attachment *attachment, uint64_t offset);

// The connection can take more.
void attachments_wake(struct connection *connection);
// The connection is gone.
void attachments_orphan(struct connection *connection);

bool attachments_any_paced(const struct process *process);
// How much the stream's ring can take before it would overwrite what a paced reader has not acknowledged.
size_t attachments_room(const struct process *process, int stream);
void attachments_expire(struct process *process);
void attachments_feed_input(struct process *process);
void attachments_send(struct process *process);
