// User namespaces and their id maps. src/keeper/id-map.ts is the twin.
#pragma once

#include "wire.h"

struct id_maps {
  const char *uids, *gids;  // as /proc/PID/uid_map takes them; empty for none
};

enum id_scheme {
  IDS_HOST = 0,         // no user namespace
  IDS_SINGLE = 1,       // the caller's id alone
  IDS_SHIFTED = 2,      // started by root, on a range of unprivileged ids
  IDS_SUBORDINATE = 3,  // the caller's id and its subordinate ones
};

struct ids {
  enum id_scheme scheme;
  struct id_maps maps;
  const char *uid_program, *gid_program;  // newuidmap and newgidmap, for subordinate ids
};

static inline bool ids_are_many(const struct ids *ids) { return ids->scheme >= IDS_SHIFTED; }

// These point into the frame.
struct id_maps id_maps_take(struct frame *frame);
struct ids ids_take(struct frame *frame);

// fork, into a new user namespace and these others. A child with many ids must wait for its parent's `ids_give`.
// One with a single id has it already.
pid_t ids_fork(const struct ids *ids, unsigned long namespaces);
void ids_give(pid_t child, const struct ids *ids);
int ids_namespace_of(pid_t child);

// Moves this process into a new user namespace, with every capability there. To the host it is still the caller.
void ids_enter(const struct ids *ids);
// In such a namespace: becomes the box's root, if the box has many ids. It keeps its capabilities.
void ids_become_root(const struct ids *ids);
// Likewise, but a user keeps their groups.
void ids_become_root_in_groups(const struct ids *ids);

// As real root: an empty user namespace with these maps, for an id-mapped mount.
int ids_open_namespace(const struct id_maps *maps);
