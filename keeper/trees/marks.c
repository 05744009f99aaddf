#include "marks.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Open addressing, where 0 is a free slot.
static uint64_t *slots, seed;
static size_t capacity, used;

static uint64_t hash_of(enum mark mark, const char *path, size_t length) {
  if (!seed) MUST(getentropy(&seed, sizeof seed), "get random bytes");
  uint64_t hash = seed + ((uint64_t)mark << 8);
  for (size_t i = 0; i <= length; i++) {
    hash = (hash ^ (i < length ? (uint8_t)path[i] : 0U)) * 0x9e3779b97f4a7c15U;
    hash ^= hash >> 32;
  }
  return hash ? hash : 1;
}

static uint64_t *slot_for(uint64_t hash) {
  size_t at = hash & (capacity - 1);
  while (slots[at] && slots[at] != hash) at = (at + 1) & (capacity - 1);
  return &slots[at];
}

static void grow(void) {
  uint64_t *old = slots;
  size_t old_capacity = capacity;
  capacity = MAX(2 * capacity, KIB);
  slots = allocate(capacity * sizeof *slots);
  for (size_t i = 0; i < old_capacity; i++)
    if (old[i]) *slot_for(old[i]) = old[i];
  free(old);
}

bool mark_add(enum mark mark, const char *path, size_t length) {
  if (used >= capacity / 4 * 3) grow();
  uint64_t hash = hash_of(mark, path, length), *slot = slot_for(hash);
  if (*slot) return false;
  *slot = hash;
  used++;
  return true;
}

bool mark_is_on(enum mark mark, const char *path) { return used > 0 && *slot_for(hash_of(mark, path, strlen(path))); }

void marks_clear(void) {
  free(slots);
  slots = NULL;
  capacity = used = 0;
}
