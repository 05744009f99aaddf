// What the parts of the harness share. The keeper's own code calls `model_NAME` in place of each system function NAME.
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "../../../keeper/base/wire.h"

#define CHECK(truth) ((truth) ? (void)0 : fail(#truth))
__attribute__((noreturn)) void fail(const char *what);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count);
// A bit for each type of frame that a client has been sent.
extern uint64_t replies_seen[4];

// memory.c
// Notes that the keeper can still reach what is at that address.
void memory_reach(uintptr_t address);
// Fails if the keeper has leaked. Frees all that it holds, and puts its variables back as they were at the start.
void memory_reset(void);

// kernel.c. The order of the kinds is part of a script's format: seeds.js is the twin.
enum kind { CLIENT, OUTPUT_PIPE, INPUT_PIPE, PROGRAM, DATAGRAMS, ASKER, PORT, LIFELINE, LISTENER, NOTICES, SIGNALS, OTHER };

extern uint64_t now_ms;
extern pid_t own_pid;

int file_open(enum kind kind);
// Runs until `keeper` returns or exits, or the script is over.
void kernel_run(void (*keeper)(void));

// children.c
void children_reset(void);
pid_t child_start(void);
// False if none is alive.
bool child_end(size_t index, int status);

// sockets.c
// A program makes a call that seccomp stops. `memory` holds an address, and for sendto() a packet after it.
void sockets_notice(uint8_t call, const uint8_t *memory, size_t count);

// script.c
void script_open(const uint8_t *bytes, size_t count);
uint8_t script_byte(void);
// Makes the next things happen. False once the script is over, and everything has hung up and had time to notice.
bool script_step(void);

// targets.c
#define GENERATION 1
// With an empty ledger, a listener and a lifeline.
struct service service_open(void);

// vm.c
void run_host(void);
