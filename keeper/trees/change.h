// Changes to the tree, one function for each request of protocol.h. Each dies if it fails.
#pragma once

#include "../base/wire.h"

void change_make(struct frame *request);
void change_add_data(const uint8_t *bytes, size_t count);
void change_add_zeros(uint64_t count);
void change_settle(struct frame *request);
void change_remove(struct frame *request);
void change_finish(bool sync);
