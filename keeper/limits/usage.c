#include "usage.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "cgroups.h"
#include "proc.h"

// A box can make its memory maps take minutes to read. Past this, the keeper settles for a rougher answer.
#define READING_PATIENCE_MS 500

static uint64_t ms_of(struct timeval time) { return (uint64_t)time.tv_sec * 1000 + (uint64_t)time.tv_usec / 1000; }

// With those of the children that it has reaped.
static uint64_t ticks_of(pid_t process) {
  const char *name_end = strrchr(proc_read(process, "stat"), ')');
  unsigned long long ticks[4] = {0};
  if (name_end)
    sscanf(name_end, ") %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %llu %llu %llu %llu", &ticks[0], &ticks[1],
           &ticks[2], &ticks[3]);
  return ticks[0] + ticks[1] + ticks[2] + ticks[3];
}

// A process whose first thread has exited shows its memory only through another. 0 if there is none.
static pid_t living_thread(pid_t process) {
  SCOPED_LISTING threads = list_threads(process);
  pid_t thread;
  while ((thread = listing_next(threads)) && !*proc_field(proc_read(thread, "status"), "VmSize:")) continue;
  return thread;
}

// A page that several processes share is divided among them.
static uint64_t memory_kib_of(pid_t process, bool exactly) {
  pid_t thread = living_thread(process);
  if (!thread) return 0;
  uint64_t share = exactly ? proc_number(proc_read(thread, "smaps_rollup"), "Pss:") : 0;
  return share ? share : proc_number(proc_read(thread, "status"), "RssAnon:");
}

// Less the cache of files that have not been used lately, which the kernel drops before it kills anything.
static uint64_t memory_of_cgroup(void) {
  uint64_t used = strtoull(proc_read_from(cgroups.memory_used), NULL, 10);
  uint64_t spare = proc_number(proc_read_from(cgroups.memory_details), "inactive_file ");
  return used - MIN(spare, used);
}

struct usage usage_measure(void) {
  static uint64_t most_cpu_ms;
  bool has_cgroup = cgroups.memory_used >= 0;
  struct usage usage = {.memory_bytes = has_cgroup ? memory_of_cgroup() : 0};
  uint64_t ticks = 0, hurry_at_ms = monotonic_ms() + READING_PATIENCE_MS;
  SCOPED_LISTING all = list_processes();
  for (pid_t process; (process = listing_next(all));) {
    usage.threads += (uint32_t)proc_number(proc_read(process, "status"), "Threads:");
    ticks += ticks_of(process);
    if (!has_cgroup) usage.memory_bytes += KIB * memory_kib_of(process, monotonic_ms() < hurry_at_ms);
  }
  struct rusage reaped;
  MUST(getrusage(RUSAGE_CHILDREN, &reaped), "measure the box");
  uint64_t cpu_ms = ms_of(reaped.ru_utime) + ms_of(reaped.ru_stime) + ticks * 1000 / (uint64_t)sysconf(_SC_CLK_TCK);
  // A child that is reaped in the middle of this is missed, and the total must not fall for that.
  usage.cpu_ms = most_cpu_ms = MAX(most_cpu_ms, cpu_ms);
  return usage;
}

// Shared memory shows as files too: of /dev, and of the filesystem that the kernel keeps for it.
static bool is_memory(dev_t device) {
  SCOPED_FD sample = memfd_create("", MFD_CLOEXEC);
  struct stat status;
  return (fstat(sample, &status) == 0 && status.st_dev == device) ||
         (stat("/dev", &status) == 0 && status.st_dev == device);
}

static bool maps_files(const char *maps) {
  for (const char *line = maps; *line; line += *line == '\n') {
    char start[128], rights[5], first;
    unsigned major, minor;
    size_t length = strcspn(line, "\n");
    snprintf(start, sizeof start, "%.*s", (int)MIN(length, sizeof start - 1), line);
    line += length;
    if (sscanf(start, "%*s %4s %*s %x:%x %*s %c", rights, &major, &minor, &first) != 4) continue;
    if (rights[1] == 'w' && rights[3] == 's' && first == '/' && !is_memory(makedev(major, minor))) return true;
  }
  return !*maps;
}

bool usage_maps_files(void) {
  uint64_t give_up_at_ms = monotonic_ms() + READING_PATIENCE_MS;
  SCOPED_LISTING all = list_processes();
  for (pid_t process; (process = listing_next(all));) {
    pid_t thread = living_thread(process);
    if (thread && (monotonic_ms() > give_up_at_ms || maps_files(proc_read(thread, "maps")))) return true;
  }
  return !all;
}
