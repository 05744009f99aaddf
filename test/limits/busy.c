// Processes that are hard to hold still or to limit. Most modes add a byte to the file `argv[2]` whenever it gets to run.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static char **words;
static int file;

static void beat(void) { write(file, ".", 1); }

static void *keep_beating(void *unused) {
  for (;; usleep(500)) beat();
}

static void *beat_once(void *unused) {
  beat();
  return NULL;
}

static void *exec_again(void *unused) {
  beat();
  execvp(words[0], words);
  abort();
}

static pthread_t thread(void *(*work)(void *)) {
  pthread_t started;
  pthread_create(&started, NULL, work, NULL);
  return started;
}

static void continue_by_timer(void) {
  timer_t timer;
  timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT}, &timer);
  timer_settime(timer, 0, &(struct itimerspec){{0, 1000000}, {0, 1000000}}, NULL);
}

// Fills that many MiB, shares them with three children, and says so.
static void hold_memory(size_t mib) {
  memset(mmap(NULL, mib << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, mib << 20);
  for (int i = 0; i < 3; i++)
    if (fork() == 0) pause();
}

// A child traces a grandchild, and both are left stopped. The child's death sets that free, and only this process hears.
static void chain_tracers(void) {
  if (fork() == 0) {
    ptrace(PTRACE_TRACEME, 0, 0, 0);
    if (fork() == 0) ptrace(PTRACE_TRACEME, 0, 0, 0);
    else wait(NULL);
    raise(SIGWINCH);
    keep_beating(NULL);
  }
  wait(NULL);
}

static int is(const char *mode) { return strcmp(words[1], mode) == 0; }

int main(int count, char **given) {
  words = given;
  file = is("memory") ? -1 : open(words[2], O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
  if (is("hops"))
    for (;; beat())
      if (fork() > 0) _exit(0);
  if (is("threads")) {
    for (int i = 0; i < 8; i++) thread(keep_beating);
    pthread_exit(NULL);
  }
  while (is("brief-threads")) pthread_join(thread(beat_once), NULL);
  if (is("execs")) {
    for (int i = 0; i < 4; i++) thread(keep_beating);
    pthread_join(thread(exec_again), NULL);
  }
  if (is("vfork") && vfork() == 0) keep_beating(NULL);
  if (is("timer")) {
    continue_by_timer();
    keep_beating(NULL);
  }
  if (is("continues"))
    for (fork();; usleep(500), beat()) kill(-1, SIGCONT);
  if (is("traces")) {
    pid_t child = fork();
    if (child == 0) {
      ptrace(PTRACE_TRACEME, 0, 0, 0);
      continue_by_timer();
      keep_beating(NULL);
    }
    while (waitpid(child, NULL, 0) == child) ptrace(PTRACE_CONT, child, 0, 0);  // every signal is swallowed
  }
  if (is("traced-by-init")) {
    ptrace(PTRACE_TRACEME, 0, 0, 0);
    keep_beating(NULL);
  }
  if (is("chain")) chain_tracers();
  for (int i = 0; is("maps-often") && i < atoi(words[3]); i++) mmap(NULL, 1, PROT_READ, MAP_PRIVATE, file, 0);
  if (is("forks")) {
    int children = 0;
    for (pid_t child; children < 100 && (child = fork()) >= 0; children++)
      if (child == 0) pause();
    dprintf(file, "%d", children);
  }
  if (is("memory")) hold_memory(atoi(words[2]));
  if (is("maps") || is("maps-privately")) mmap(NULL, 1, PROT_WRITE, is("maps") ? MAP_SHARED : MAP_PRIVATE, file, 0);
  mmap(NULL, 1, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  dprintf(1, "ready\n");
  pause();
}
