// What the two halves on the host share of a virtual machine: its memory, and what went wrong with it. The guest keeps
// its ledger at a fixed place in that memory, so the outer half can save it however the machine ends.
#pragma once

#include "../isolate/plan.h"
#include "../serve/ledger.h"

// Above any kernel's image. src/box/drivers/vm/size.ts keeps the guest's kernel out of it.
#define LEDGER_ADDRESS (120 * MIB)

// They are stored, so a number never changes its meaning. src/box/drivers/vm/faults.ts is the twin.
enum fault {
  FAULT_NONE = 0,
  FAULT_QEMU_ENDED = 1,
  FAULT_FILES_ENDED = 2,
  FAULT_BOOT_HUNG = 3,
  FAULT_GUEST_LIED = 4,
  FAULT_OVERDUE = 5,
};

// For the outer half, before the clone.
void machine_prepare(const struct plan *plan);

// These are for the inner half. The first is a descriptor.
int machine_memory(void);
struct ring *machine_console(void);
// `status` is as from waitpid, for a program that has ended.
void machine_blame(enum fault fault, int status);

// These are for the outer half, in the box's folder, and do nothing for a box that is no machine. The first copies what
// the guest has kept, and any fault, whose console it saves. The second tells the launcher of a fault in the boot.
void machine_recall(struct ledger *ledger);
void machine_report_boot(void);
