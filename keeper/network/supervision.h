// The box's one supervisor: who it is, which revision of the policy it must go by, and calling for one when there is none.
#pragma once

#include "../serve/connection.h"

// `notices` is the listener of the filter that stops connect(). Without one the keeper has no network to supervise.
void supervision_open(int notices, int lifeline);

// These return 0 when they have dealt with the frame, or the refusal to answer with.
enum refusal on_revise(struct connection *connection, struct frame *frame);
enum refusal on_supervise(struct connection *connection, struct frame *frame);
enum refusal on_fence(struct connection *connection, struct frame *frame);
enum refusal on_applied(struct connection *connection, struct frame *frame);
enum refusal on_deny(struct connection *connection, struct frame *frame);
enum refusal on_carry(struct connection *connection, struct frame *frame);
enum refusal on_closed(struct connection *connection, struct frame *frame);

// The connection is closing.
void supervision_forget(struct connection *connection);
void supervision_settle(void);
