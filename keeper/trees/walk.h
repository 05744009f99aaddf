// Walks of the tree, each of which goes a batch of events at a time.
#pragma once

#include "../base/wire.h"

void walk_begin(struct frame *request, struct buffer *out);
// A walk is forgotten once it has ended or failed. These then do nothing.
void walk_on(uint32_t channel, struct buffer *out);
void walk_drop(uint32_t channel);
