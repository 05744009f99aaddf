#include "machine.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kvm.h"
#include "ticks.h"

#define CONSOLE_FILE "console"
#define KEPT_CONSOLE_BYTES (16 * KIB)
// JSON's readers count exactly up to here.
#define LARGEST_NUMBER (((uint64_t)1 << 53) - 1)

static int memory = -1;
static const struct ledger *guests_ledger;
static struct wreck {
  uint8_t fault;
  uint16_t status;
  struct ring console;
} *wreck;

void machine_prepare(const struct plan *plan) {
  ticks_begin();
  memory = MUST(memfd_create("guest", MFD_CLOEXEC | MFD_ALLOW_SEALING), "make the machine's memory");
  MUST(ftruncate(memory, (off_t)plan->machine.memory_bytes), "make the machine's memory");
  // If QEMU could shrink it, reading the ledger would kill this process.
  MUST(fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL), "make the machine's memory");
  guests_ledger = mmap(NULL, sizeof *guests_ledger, PROT_READ, MAP_SHARED, memory, LEDGER_ADDRESS);
  if (guests_ledger == MAP_FAILED) die("make the machine's memory");
  wreck = allocate_shared(sizeof *wreck);
  kvm_prepare(plan);
}

int machine_memory(void) { return memory; }
struct ring *machine_console(void) { return &wreck->console; }

void machine_blame(enum fault fault, int status) {
  wreck->fault = (uint8_t)fault;
  wreck->status = (uint16_t)status;
}

// The cause is recorded even if there is no room for this.
static void save_console(void) {
  uint64_t end = wreck->console.end;
  size_t count = MIN(end, KEPT_CONSOLE_BYTES);
  struct iovec spans[2];
  ring_spans(&wreck->console, end - count, count, spans);
  SCOPED_FD file = open(CONSOLE_FILE, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  if (file >= 0 && writev(file, spans, COUNT(spans)) < 0) unlink(CONSOLE_FILE);
}

// The guest may be writing meanwhile, and may have written anything, so only the copy is looked at.
void machine_recall(struct ledger *ledger) {
  if (!wreck) return;
  memcpy(ledger, guests_ledger, sizeof *ledger);
  ledger->started_at_ms = MIN(ledger->started_at_ms, LARGEST_NUMBER);
  ledger->finished_at_ms = MIN(ledger->finished_at_ms, LARGEST_NUMBER);
  for (int i = 0; i < STREAM_COUNT; i++) {
    ledger->output[i].end = MIN(ledger->output[i].end, LARGEST_NUMBER);
    ledger->written[i] = MIN(ledger->written[i], LARGEST_NUMBER);
  }
  ledger->fault = wreck->fault;
  ledger->fault_status = wreck->status;
  if (ledger->fault) save_console();
}

void machine_report_boot(void) {
  if (!wreck || !wreck->fault) return;
  save_console();
  dprintf(LAUNCHER_FD, "failed 0 boot the machine %u %u\n", wreck->fault, wreck->status);
}
