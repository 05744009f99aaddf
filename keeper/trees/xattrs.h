// Extended attributes, as protocol.h encodes them.
#pragma once

#include "../base/wire.h"

// Those of `name` in the current folder, which may be a link. Any that cannot be read are left out.
bool xattrs_put(struct buffer *out, const char *name);

// Sets those in the frame, but for any that the filesystem or the id map does not allow.
bool xattrs_set(int fd, struct frame *frame);

// Removes all that may be removed.
void xattrs_clear(int fd);
