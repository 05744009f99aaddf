// The mounts that have no source: masks, pins and texts. The current folder must be the box's root, with its /dev.
#pragma once

#include "plan.h"

// These return false, with errno set, on a failure.
bool mount_onto(int tree, int point);
bool cover_with_text(int point, const char *text);
bool cover_with_folder(int point, const char *size, uint64_t attributes);

// Puts a mask or a pin in place. A guard whose path has nothing at it is passed over.
bool cover(const struct planned_mount *planned);
// Whether `cover` leaves no mount at the target itself. `cover_again` would add one, so it is for a folder that is new.
bool cover_is_unseen(const struct planned_mount *planned);
// For a guard in a box that is up: does that if it has come off.
bool cover_again(const struct planned_mount *planned);
