// The ways into the keeper. HOLDFAST_FUZZ_TARGET chooses one.
#include <ctype.h>
#include <string.h>

#include "../../../keeper/network/dns.h"
#include "../../../keeper/network/flows.h"
#include "../../../keeper/network/names.h"
#include "../../../keeper/pod/resolver.h"
#include "../../../keeper/serve/linger.h"
#include "../../../keeper/serve/loop.h"
#include "../../../keeper/serve/modes.h"
#include "../../../keeper/serve/serve.h"
#include "fuzz.h"

struct service service_open(void) {
  static struct ledger ledger;
  memset(&ledger, 0, offsetof(struct ledger, output));
  ledger.generation = GENERATION;
  for (int i = 0; i < STREAM_COUNT; i++) ledger.output[i].start = ledger.output[i].end = 0;
  struct service service = {.ledger = &ledger, .client = -1, .notices = -1};
  service.listener = file_open(LISTENER);
  service.lifeline = file_open(LIFELINE);
  return service;
}

// The script's first byte says what sort of keeper it meets.
static void run_keeper(void) {
  enum { IN_A_BOX, WITHOUT_NETWORK, IN_A_POD, RELAY } sort = script_byte() % 4;
  static struct service service;
  service = service_open();
  own_pid = sort == RELAY ? 2 : 1;
  if (sort == IN_A_BOX || sort == IN_A_POD) service.notices = file_open(NOTICES);
  if (sort == RELAY) linger_open();
  if (sort == IN_A_POD) {
    service.is_pod = true;
    loop_open();
    flows_open_for_pod();
    resolver_open();
  }
  serve(&service);
}

static void fuzz_frames(const uint8_t *bytes, size_t count) {
  script_open(bytes, count);
  kernel_run(run_keeper);
}

static void fuzz_vm(const uint8_t *bytes, size_t count) {
  script_open(bytes, count);
  kernel_run(run_host);
}

// The address in an answer must stand for the name that was asked about.
static void check_address(const uint8_t *answer, size_t size) {
  char name[MAX_DNS_BYTES] = "";
  size_t at = 12, length = 0;
  for (; answer[at]; at += answer[at] + 1U) {
    for (size_t i = 1; i <= answer[at]; i++) name[length++] = (char)tolower(answer[at + i]);
    name[length++] = '.';
  }
  name[length - 1] = '\0';
  size_t address_bytes = size - (at + 5 + 12);
  CHECK(address_bytes == (answer[at + 2] == 1 ? 4 : 16));
  struct in6_addr address = address_from_v4(0);
  memcpy(address.s6_addr + 16 - address_bytes, answer + size - address_bytes, address_bytes);
  const char *found = names_find(&address);
  CHECK(found ? strcmp(found, name) == 0 : address_to_v4(&address) == INADDR_LOOPBACK && strstr(name, "localhost"));
}

static void fuzz_dns(const uint8_t *bytes, size_t count) {
  size_t size = MIN(count, (size_t)MAX_DNS_BYTES);
  uint8_t one[MAX_DNS_BYTES], other[MAX_DNS_BYTES];
  // They differ past the query's end, which must make no difference.
  memcpy(memset(one, 0, sizeof one), bytes, size);
  memcpy(memset(other, 1, sizeof other), bytes, size);
  size_t answered = dns_answer(one, size);
  CHECK(answered <= MAX_DNS_BYTES && dns_answer(other, size) == answered && memcmp(one, other, answered) == 0);
  if (answered == 0) return;
  CHECK(memcmp(one, bytes, 2) == 0);
  if (one[7]) check_address(one, answered);
  CHECK(dns_answer(one, answered) == 0);  // or two servers could keep each other busy
}

static bool same_modes(const struct modes *a, const struct modes *b) {
  return a->changed == b->changed && a->application_keypad == b->application_keypad;
}

static void fuzz_modes(const uint8_t *bytes, size_t count) {
  struct modes whole = {0}, bytewise = {0}, restored = {0};
  modes_feed(&whole, bytes, count);
  for (size_t i = 0; i < count; i++) modes_feed(&bytewise, bytes + i, 1);
  struct buffer out = {0};
  modes_put(&whole, &out);
  modes_feed(&restored, out.bytes + sizeof(uint32_t), out.end - sizeof(uint32_t));
  buffer_free(&out);
  CHECK(same_modes(&whole, &bytewise) && same_modes(&whole, &restored));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
  static const struct {
    const char *name;
    void (*run)(const uint8_t *bytes, size_t count);
  } targets[] = {{"frames", fuzz_frames}, {"vm", fuzz_vm}, {"dns", fuzz_dns}, {"modes", fuzz_modes}}, *target;
  const char *name = target ? NULL : getenv("HOLDFAST_FUZZ_TARGET");
  for (size_t i = 0; name && i < COUNT(targets); i++)
    if (strcmp(targets[i].name, name) == 0) target = &targets[i];
  CHECK(target);
  target->run(bytes, count);
  memory_reset();
  return 0;
}
