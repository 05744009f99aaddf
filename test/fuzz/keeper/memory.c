// Lets each input meet a fresh keeper, and finds its leaks. The build gathers its variables in two sections of their own.
#include <string.h>
#include <sys/mman.h>

#include "fuzz.h"

// The sanitizer keeps red zones between the variables.
#define UNCHECKED __attribute__((no_sanitize("address", "undefined")))
#define MAX_BLOCKS 65536

extern volatile uintptr_t __start_keeper_data[], __stop_keeper_data[], __start_keeper_bss[], __stop_keeper_bss[];

static struct block {
  void *start;
  size_t size;
  bool is_mapped, is_reached;
} blocks[MAX_BLOCKS];
static size_t block_count;

static void *remember(void *start, size_t size, bool is_mapped) {
  CHECK(block_count < MAX_BLOCKS);
  blocks[block_count++] = (struct block){start, size, is_mapped, false};
  return start;
}

static void forget(const void *start) {
  for (size_t i = block_count; start && i-- > 0;) {
    if (blocks[i].start != start) continue;
    blocks[i] = blocks[--block_count];
    return;
  }
}

void *model_calloc(size_t count, size_t size) { return remember(calloc(count, size), count * size, false); }

void *model_realloc(void *old, size_t size) {
  forget(old);
  return remember(realloc(old, size), size, false);
}

void model_free(void *start) {
  forget(start);
  free(start);
}

void *model_mmap(void *place, size_t size) {
  return remember(mmap(place, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), size, true);
}

int model_munmap(void *start, size_t size) {
  forget(start);
  return munmap(start, size);
}

// Rings, which are mapped, and buffers, which are all that grows large, hold bytes and no pointers.
UNCHECKED void memory_reach(uintptr_t address) {
  for (struct block *block = blocks; block < blocks + block_count; block++) {
    if (block->is_reached || address - (uintptr_t)block->start >= block->size) continue;
    block->is_reached = true;
    const volatile uintptr_t *words = block->start;
    for (size_t i = 0; block->size < 64 * KIB && i < block->size / sizeof *words; i++)
      if (words[i]) memory_reach(words[i]);
  }
}

static uintptr_t *first_data;

// After the sanitizers' own constructors, which write there.
UNCHECKED __attribute__((constructor)) static void save_data(void) {
  size_t count = (size_t)(__stop_keeper_data - __start_keeper_data);
  first_data = calloc(count, sizeof *first_data);
  for (size_t i = 0; i < count; i++) first_data[i] = __start_keeper_data[i];
}

UNCHECKED void memory_reset(void) {
  for (volatile uintptr_t *word = __start_keeper_data; word < __stop_keeper_data; word++) {
    uintptr_t value = *word, first = first_data[word - __start_keeper_data];
    if (value != first) memory_reach(value), *word = first;
  }
  for (volatile uintptr_t *word = __start_keeper_bss; word < __stop_keeper_bss; word++) {
    // Nearly all of its megabyte is as it was, and this is most of what a short input costs.
    while (word + 8 < __stop_keeper_bss && !(word[0] | word[1] | word[2] | word[3] | word[4] | word[5] | word[6] | word[7]))
      word += 8;
    if (*word) memory_reach(*word), *word = 0;
  }
  for (; block_count > 0; block_count--) {
    const struct block *block = &blocks[block_count - 1];
    CHECK(block->is_reached);
    if (block->is_mapped) munmap(block->start, block->size);
    else free(block->start);
  }
}
