// What the keeper does as a virtual machine's init, before there is a box. It expects the folders that
// src/box/drivers/vm/setup/initramfs.ts makes.
#pragma once

#include "../serve/ledger.h"

// Where the box's files come to be, as the plan's folder has them.
#define GUEST_ROOT "/box/root"

// Mounts the kernel's filesystems, loads its modules, and mounts the box's files. Returns the port, which blocks.
int hardware_open(void);
// The one that the host can read.
struct ledger *hardware_ledger(void);
// Moves the clock up to the host's. It never goes back, since word of that may have been long on its way.
void hardware_catch_up(uint64_t host_ns);
// The host holds a descriptor for each file that the guest's kernel remembers, and has only `most`. This makes the
// kernel forget in time. It is for each turn of the loop.
void hardware_shed_files(uint64_t most);
