// The made-up addresses that stand for names in a box. Each says which name a connection is for.
#pragma once

#include <netinet/in.h>

// The range that is set aside for tests (RFC 2544), all of it on the box's loopback. The first address is the box's own.
#define SYNTHETIC_NETWORK 0xc6120000U
#define SYNTHETIC_MASK 0xfffe0000U
#define BOX_ADDRESS (SYNTHETIC_NETWORK + 1)

// That one, unless the box is in a Pod, which has an address of its own.
extern uint32_t box_address;

// The IPv4 address, in host order, for a name in lower case.
uint32_t names_address_of(const char *name);
// The IPv6 address that goes with one of those.
struct in6_addr names_widen(uint32_t v4);
// The name that an address of either family stands for, or null. It lasts until the next new name.
const char *names_find(const struct in6_addr *address);
