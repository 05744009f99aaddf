// What the launcher asks for, in one frame. Every decision has been made by then; src/box/drivers/namespace/plan.ts
// is the twin. The launcher always starts the keeper of its own release, so this format needs no version.
#pragma once

#include <sys/types.h>

#include "../base/disk.h"
#include "../base/ids.h"

// The launcher's socket, which gets one line of outcome.
#define LAUNCHER_FD 3

enum plan_flag {
  PLAN_OWNED = 1,               // the box ends when the launcher's socket closes
  PLAN_THROWAWAY = 2,           // its files need not survive a crash, and go when it ends by itself
  PLAN_HELPER = 4,              // no generation: it serves the launcher's socket alone, and records nothing
  PLAN_NO_SETUID = 8,           // a mount would carry setuid files to the host
  PLAN_NO_NEW_PRIVILEGES = 16,  // setuid programs gain nothing
  PLAN_LANDLOCK_REQUIRED = 32,  // whatever of `paths` cannot be had ends the boot
  PLAN_CGROUPS = 64,            // the launcher makes cgroups once it knows the inner half's pid
  PLAN_MACHINE = 128,           // the box is a virtual machine, to which this one only serves its files
  PLAN_KVM = 256,               // that is not emulated
  PLAN_GUEST = 512,             // the box is in one, and its root comes ready made
  PLAN_OWN_SHM = 1024,          // for a guest: no mount is at or in /dev/shm, so that can be in its own memory
  PLAN_POD = 2048,              // the box is a Pod's container, which the keeper did not make
};

enum path_flag {
  PATH_WRITE = 1,     // otherwise it can only be read
  PATH_MAKE = 2,      // a folder for the box's user, if nothing is there
  PATH_OPTIONAL = 4,  // skipped without a word if it cannot be opened
  PATH_BARRED = 8,    // it is made, but not granted
};

enum mount_flag {
  MOUNT_READ_ONLY = 1,
  MOUNT_OPTIONAL = 2,         // skipped if the source is gone, or its place in a holder is blocked
  MOUNT_MASK = 4,             // no source: an empty folder or file hides what is at the target
  MOUNT_PIN = 8,              // no source: the target cannot be renamed or removed, nor written to if it is read-only
  MOUNT_TEXT = 16,            // no source: a read-only file holds `text`
  MOUNT_LINK = 32,            // the source is a symbolic link itself
  MOUNT_GUARD = 64,           // a mask or a pin of the host's path `source.folder`, for whenever something is there
  MOUNT_FILE_NEEDED = 128,    // if nothing is, a file that holds `text` stands in while the box is up
  MOUNT_FOLDER_NEEDED = 256,  // if nothing is, a folder is made
  MOUNT_OWN_COPY = 512,       // for the pin of a small file: the box has a link to a copy instead, which git can replace
  MOUNT_MEMORY = 1024,        // no source: an empty folder in memory
  MOUNT_FOR_HELPERS = 2048,   // the target is in the root of a machine's helpers, and not in the box's
  MOUNT_SSH_AGENT = 4096,     // the source is the socket that leads to that
};

struct planned_mount {
  struct place source;
  const char *target;
  const char *changes;  // for review: the folder, among the box's files, that takes what it writes. Otherwise empty
  // The earlier mount that the target is in, if any, and the path from there. The box can bend the way from its
  // root with links, but not this.
  const struct planned_mount *holder;
  const char *path;
  const char *text;
  uint32_t flags;
  struct id_maps maps;
  int tree;  // the detached copy of the source, once opened; -1 if skipped
};

struct planned_path {
  const char *path;
  uint32_t flags;
};

struct machine_plan {
  char **qemu_argv, **files_argv;
  uint64_t memory_bytes;
  uint32_t boot_timeout_ms;
  const uint8_t *guest;  // for its keeper: settings, cgroups and a plan
  size_t guest_bytes;
};

struct plan {
  const char *home;
  const char *folder;  // the box's, relative to home
  uint64_t generation;
  const char *boot_id;
  uint32_t flags;
  struct ids ids;
  uid_t host_root;   // with shifted ids: the box's root, outside
  const char *disk;  // the image that holds the box's files; empty if its folder does
  const char *hostname;
  uint32_t max_processes;      // for each user
  uint32_t command_processes;  // likewise, as the box's commands have it
  uint64_t memory_bytes;       // its limit, or 0
  char **layers;  // relative to home, top first
  size_t mount_count;
  struct planned_mount *mounts;  // parents before children
  size_t path_count;             // with none, Landlock is not used
  struct planned_path *paths;
  // The host's SSH agent, and the socket that leads to it, relative to home. Both are empty for none.
  const char *ssh_agent, *ssh_agent_relay;
  uid_t uid;  // the box's user, inside
  gid_t gid;
  // What the home's shared supervisor knows the box by, where it listens, and how it is started, if at all.
  const char *call, *supervisor_socket;
  char **supervisor_argv, **supervisor_envp;
  struct machine_plan machine;  // with PLAN_MACHINE
};

// Reads it from stdin.
struct plan *plan_receive(void);
// It is the rest of the frame, and points into that.
struct plan *plan_take(struct frame *frame);
void plan_take_paths(struct frame *frame, struct plan *plan);
