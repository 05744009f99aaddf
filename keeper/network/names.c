#include "names.h"

#include <string.h>

#include "../base/util.h"
#include "place.h"

// Past this many, the oldest name is forgotten. Its address then means nothing for another 14 rounds, so a program
// that has kept it gets an error rather than another host.
#define MAX_NAMES 8192U
#define ADDRESS_COUNT (15 * MAX_NAMES)
#define FIRST_ADDRESS (SYNTHETIC_NETWORK + 256)
#define PREFIX_BYTES 12

uint32_t box_address = BOX_ADDRESS;

// A unique local prefix.
static const uint8_t prefix[PREFIX_BYTES] = {0xfd, 'h', 'o', 'l', 'd', 'f'};

static struct {
  char *name;
  uint32_t hash, address;
} table[MAX_NAMES];
static uint32_t next_number;

static uint32_t hash_of(const char *name) {
  uint32_t hash = 0x811c9dc5;  // FNV-1a
  for (; *name; name++) hash = (hash ^ (uint8_t)*name) * 0x01000193;
  return hash;
}

uint32_t names_address_of(const char *name) {
  uint32_t hash = hash_of(name);
  for (size_t i = 0; i < MAX_NAMES && table[i].name; i++)
    if (table[i].hash == hash && strcmp(table[i].name, name) == 0) return table[i].address;

  size_t slot = next_number % MAX_NAMES;
  table[slot].name = strcpy(reallocate(table[slot].name, strlen(name) + 1), name);
  table[slot].hash = hash;
  table[slot].address = FIRST_ADDRESS + next_number;
  next_number = (next_number + 1) % ADDRESS_COUNT;
  return table[slot].address;
}

struct in6_addr names_widen(uint32_t v4) {
  struct in6_addr address = address_from_v4(v4);
  memcpy(address.s6_addr, prefix, PREFIX_BYTES);
  return address;
}

const char *names_find(const struct in6_addr *address) {
  struct in6_addr mapped = *address;
  if (memcmp(mapped.s6_addr, prefix, PREFIX_BYTES) == 0) memcpy(mapped.s6_addr, address_from_v4(0).s6_addr, PREFIX_BYTES);
  uint32_t v4 = address_to_v4(&mapped);
  size_t slot = (v4 - FIRST_ADDRESS) % MAX_NAMES;
  return table[slot].address == v4 ? table[slot].name : NULL;
}
