// In libFuzzer's place, for any compiler: replay ROUNDS FILE… runs each file, and that many mutations of it, which are
// the same every time. It prints the types of the frames that clients were sent.
#include <string.h>

#include "fuzz.h"

#define MAX_INPUT_BYTES (64 * KIB)

static size_t below(size_t limit) {
  static uint64_t state = 1;
  state = state * 6364136223846793005U + 1442695040888963407U;
  return (size_t)(state >> 33) % limit;
}

// Its memory is no larger than the input, so that the sanitizer sees a read past the end.
static void run_mutated(const uint8_t *input, size_t size, size_t changes) {
  static const uint8_t edges[] = {0, 1, 2, 0x3f, 0x40, 0x7f, 0x80, 0xff};
  if (changes && below(8) == 0) size = 1 + below(size);
  uint8_t *bytes = memcpy(malloc(size), input, size);
  while (changes-- > 0) {
    size_t at = below(size), from = below(size), count = below(MIN(size - MAX(at, from), (size_t)32) + 1);
    if (below(4) == 0) memmove(bytes + at, bytes + from, count);
    else bytes[at] = below(2) ? edges[below(COUNT(edges))] : (uint8_t)below(256);
  }
  LLVMFuzzerTestOneInput(bytes, size);
  free(bytes);
}

int main(int count, char **words) {
  static uint8_t input[MAX_INPUT_BYTES];
  for (int i = 2; i < count; i++) {
    FILE *file = fopen(words[i], "rb");
    size_t size = file ? fread(input, 1, sizeof input, file) : 0;
    CHECK(size > 0 && size < sizeof input);
    fclose(file);
    fprintf(stderr, "%s\n", words[i]);
    for (int round = 0; round <= atoi(words[1]); round++) run_mutated(input, size, round ? 1 + below(4) : 0);
  }
  for (unsigned type = 0; type < 256; type++)
    if (replies_seen[type / 64] >> type % 64 & 1) printf("%u\n", type);
}
