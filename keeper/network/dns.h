// The box's name server. Every name has an address, and no query goes any further.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "place.h"

#define MAX_DNS_BYTES 512

// Over UDP. A second call does nothing.
void dns_open(void);
// A socket of that type, at the server's place.
int dns_bind(int type);
bool dns_is_at(const struct place *place);
// For a box that has no IPv6, whose programs would report that in place of a denial.
void dns_withhold_ipv6(void);
// Sends the answer to the query in `packet` there, from the server's place.
void dns_reply(uint8_t packet[static MAX_DNS_BYTES], size_t size, const struct place *client);
// Turns the query in `packet` into its answer, and returns that one's size: 0 if it deserves none.
size_t dns_answer(uint8_t packet[static MAX_DNS_BYTES], size_t size);
