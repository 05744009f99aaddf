// Filesystems in image files, which is how a box's files or a volume get a size. src/keeper/place.ts is the twin.
#pragma once

#include "wire.h"

struct place {
  const char *disk;    // an image file; empty for none
  const char *folder;  // on the host, or else from the top of the image
};

// Points into the frame.
struct place place_take(struct frame *frame);

// As real root: a mount of the image that is attached nowhere. All who open one image share one filesystem, and its
// loop device goes with the last of them.
int disk_open(const char *image);
