// Who wants the box still, and what waits for that. A pause lasts until a resume, and lets file calls work. A freeze
// lasts as long as its client wants, and holds those up too.
#pragma once

#include "connection.h"

// With `syncs`, a freeze first writes back the files that are mapped.
void stillness_open(bool syncs);

enum refusal on_pause(struct connection *connection, struct frame *frame);
enum refusal on_resume(struct connection *connection, struct frame *frame);
enum refusal on_freeze(struct connection *connection, struct frame *frame);
enum refusal on_thaw(struct connection *connection, struct frame *frame);

// True once a pause has taken hold.
bool stillness_paused(void);
// True from when it is asked for.
bool stillness_pausing(void);
bool stillness_freezing(void);

// Keeps a request until no freeze is left. Returns 0 or a refusal.
enum refusal stillness_postpone(struct connection *connection, const struct frame *frame);
// Forgets what has been postponed on that channel.
void stillness_withdraw(struct connection *connection, uint32_t channel);
// A process has been signalled, or has ended.
void stillness_disturb(void);
// Ends the pause and every freeze, as the box is stopping.
void stillness_end(void);
// The connection is about to be freed.
void stillness_forget(struct connection *connection);

// Does what is due, outside any event handler.
void stillness_settle(void);
