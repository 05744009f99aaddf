// What `holdfast-keeper tree` and its client say, in frames on stdin and stdout. src/keeper/trees/protocol.ts is the
// twin, and the two are always of one release. A path is from the tree's top, with no "." or ".." and no slash at
// either end. A time is a signed u64 of nanoseconds.
#pragma once

// The first frame says which tree (see top.h), and is answered. After it, each request is answered or not as its line
// says, in order. No answer is large, so a walk that nobody reads holds nothing up. A change that fails ends the tool.
enum tree_request {
  TREE_WALK = 1,    // u8 flags, u32 depth, path: begins a walk on this channel, and is answered as MORE is
  TREE_MORE = 2,    // answered with the walk's next events
  TREE_DROP = 3,    // ends the walk early
  TREE_MAKE = 4,    // u8 flags, u8 type, path, target
  TREE_DATA = 5,    // the next bytes of the file just made
  TREE_ZEROS = 6,   // u64 count: the same
  TREE_SETTLE = 7,  // u8 flags, u32 mode, u32 uid, u32 gid, mtime, xattrs: for what was just made
  TREE_REMOVE = 8,  // u8 flags, path
  TREE_FINISH = 9,  // u8 sync; answered
};

enum { WALK_FOLLOW = 1, WALK_CONTENTS = 2 };
enum { CHANGE_UNPACKING = 1, REMOVE_OLDER = 2, REMOVE_WITHIN = 4 };
enum { SETTLE_OPAQUE = 1, SETTLE_TIME = 2, SETTLE_XATTRS = 4 };

// An answer that ends with neither END nor FAILED has more to come.
enum tree_event {
  // path, u8 type, u32 errno of opening it, u32 mode, u32 uid, u32 gid, u64 size, u32 links, u64 device, a blob of
  // (u64 inode, mtime, ctime), target, xattrs. Those are each a name and a value, and end with an empty name.
  EVENT_ENTRY = 0,
  EVENT_DATA = 1,   // blob
  EVENT_ZEROS = 2,  // u64 count
  EVENT_END = 3,
  EVENT_FAILED = 4,  // u32 errno, path
};

enum entry_type { ENTRY_FILE, ENTRY_FOLDER, ENTRY_SYMLINK, ENTRY_FIFO, ENTRY_WHITEOUT, ENTRY_OTHER, ENTRY_HARDLINK };
