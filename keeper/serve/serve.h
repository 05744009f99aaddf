// The serving half of the keeper. It needs no isolation, and knows nothing of it.
#pragma once

#include "ledger.h"
#include "spawn.h"

// Single bytes between the two halves.
enum lifeline_message {
  LIFELINE_GO = 'G',      // outer to inner: the ids are mapped and the folder is ready
  LIFELINE_READY = 'R',   // inner to outer: the box is set up
  LIFELINE_STOP = 'S',    // outer to inner: stop gracefully
  LIFELINE_SAVE = 'E',    // inner to outer: the box has ended, but a reader keeps the keeper here
  LIFELINE_SUMMON = 'N',  // inner to outer: the box needs a supervisor
};

// An ended box is saved when its keeper exits, or after this long if a reader delays that.
#define SAVE_DELAY_MS 200

struct service {
  struct ledger *ledger;
  int listener;  // a listening socket, or -1
  int client;    // one connected client, or -1
  int lifeline;  // a socket to the outer half, or -1; the keeper leaves when it closes
  int notices;   // where seccomp reports each connect(), or -1
  const struct confinement *confinement;
  // May be null. It is called once the main command has exited, before any client is told that it is over.
  void (*note_exit)(const struct ledger *ledger);
  bool caches_files;  // the host sees what is written through a mapping only after a sync
  bool is_pod;        // its only client is the door, and Kubernetes stops it with SIGTERM
  uid_t door;
};

bool is_serving_pod(void);

// Binds a socket that only its owner can reach, in place of any old one.
void listen_at(int socket, const char *path);
// Returns a socket that does not block, or -1. If it sets `*rest_until_ms`, the listener is not to be watched until then.
int accept_client(int socket, uint64_t *rest_until_ms);
// Blocks SIGCHLD, and returns a signalfd for it.
int open_child_signals(void);

// Returns when the box has ended and its readers are served, or when a relay is no longer wanted.
void serve(const struct service *service);
