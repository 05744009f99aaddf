// What a keeper promises and a guest's cannot be trusted to keep. The host reads the start of each frame on a client's
// lane, and holds the guest to three things: that a box which is said to have ended has, that supervisors go by the
// newest policy and term, and the box's timeout.
#pragma once

#include "../base/list.h"
#include "../base/wire.h"

// Enough of a payload for every field that is judged.
#define JUDGED_BYTES 24

struct frame_scan {
  uint8_t start[FRAME_HEADER_BYTES + JUDGED_BYTES];
  size_t held, to_skip;
};

// What has been said on one lane. All zeroes is one that is not watched.
struct conduct {
  bool is_watched, is_supervisor;
  struct frame_scan from_client, from_guest;
  uint32_t rights;
  uint64_t revisions_below;  // no REVISE has had this channel or a later one
  struct node in_supervisors;
  uint64_t term, applied, cut_at_ms;
};

// `on_end` is called before any client hears of the box's end.
void referee_open(uint64_t generation, void (*on_end)(void));
void referee_watch(struct conduct *conduct);
void referee_forget(struct conduct *conduct);

void referee_hear_client(struct conduct *conduct, const uint8_t *bytes, size_t count);
// False for a lie.
bool referee_hear_guest(struct conduct *conduct, const uint8_t *bytes, size_t count);

// No supervisor may stay, now that the box has ended.
void referee_dismiss_supervisors(void);
// Cuts off the supervisors that are overdue, which then close all that they carry. False if the box is overdue itself.
bool referee_settle(void);
