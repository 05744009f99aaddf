// The box's name server. Every name has an address, and no query goes any further.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define MAX_DNS_BYTES 512

void dns_open(void);
// Turns the query in `packet` into its answer, and returns that one's size: 0 if it deserves none.
size_t dns_answer(uint8_t packet[static MAX_DNS_BYTES], size_t size);
