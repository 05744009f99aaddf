#include "process.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "../limits/grip.h"
#include "attachment.h"
#include "oom.h"

// Finished processes that nobody saw end are kept for a later attach. Past this many, the oldest goes.
#define MAX_UNSEEN 32
// A tracer in the box can keep a death from the keeper for ever. This long after SIGKILL, it is taken as read.
#define KILL_PATIENCE_MS 1000
#define MAX_LABEL_BYTES (2 * KIB)
#define RINGS_BYTES (STREAM_COUNT * sizeof(struct ring))

struct node processes = EMPTY_LIST(processes);
struct process *main_process;
static struct node touched = EMPTY_LIST(touched);
static size_t process_count;

void process_touch(struct process *process) {
  if (list_empty(&process->in_touched)) list_append(&touched, &process->in_touched);
}

bool processes_touched(void) { return !list_empty(&touched); }

static void on_output(struct watch *watch, uint32_t events) {
  (void)events;
  struct stream *stream = OWNER(watch, struct stream, watch);
  struct process *process = stream->process;
  if (!process->exited) stream_read(stream, attachments_room(process, (int)(stream - process->output)));
  // Pipes wake the loop in the order that they were written to. Sending at once keeps that order between the two.
  attachments_send(process);
  process_touch(process);
}

static void on_input_room(struct watch *watch, uint32_t events) {
  // A terminal that has lost its last reader reports a hang-up for ever, while writes only say "later".
  if (events & (EPOLLHUP | EPOLLERR)) watch_close(watch);
  process_touch(OWNER(watch, struct process, input));
}

static struct process *add(const char *id, struct ring rings[STREAM_COUNT]) {
  struct process *process = allocate(sizeof *process);
  memcpy(process->id, id, strnlen(id, MAX_ID_BYTES));
  process->input = (struct watch){.fd = -1, .ready = on_input_room};
  for (int i = 0; i < STREAM_COUNT; i++)
    process->output[i] =
        (struct stream){.watch = {.fd = -1, .ready = on_output}, .process = process, .ring = &rings[i]};
  list_init(&process->in_touched);
  list_init(&process->attachments);
  list_append(&processes, &process->in_all);
  process_count++;
  return process;
}

void processes_open(struct ledger *ledger) { main_process = add(MAIN_PROCESS_ID, ledger->output); }

struct process *process_create(const char *id) {
  errno = 0;
  if (process_count >= MAX_PROCESSES) return NULL;
  void *rings = mmap(NULL, RINGS_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (rings == MAP_FAILED) return NULL;
  // Both only save time and memory: children need not inherit rings, and one byte must not cost a huge page.
  madvise(rings, RINGS_BYTES, MADV_DONTFORK);
  madvise(rings, RINGS_BYTES, MADV_NOHUGEPAGE);
  return add(id, rings);
}

static void destroy(struct process *process) {
  list_remove(&process->in_all);
  list_remove(&process->in_touched);
  munmap(process->output[0].ring, RINGS_BYTES);
  buffer_free(&process->label);
  free(process);
  process_count--;
}

struct process *process_find(const char *id) {
  FOR_EACH(process, &processes, struct process, in_all) {
    if (strcmp(process->id, id) == 0) return process;
  }
  return NULL;
}

enum refusal process_start(struct process *process, struct command *command) {
  if (command->input == STDIN_IF_ATTACHED)
    command->input = attachments_any_paced(process) ? STDIN_OPEN : STDIN_CLOSED;
  if (process->size.ws_col) command->size = process->size;  // a client resized it before the start

  process->started_at_ms = monotonic_ms();
  if (command->argv[0]) {
    struct child child;
    enum refusal refusal = spawn(command, &child);
    if (refusal) return refusal;
    process->pid = child.pid;
    process->input.fd = child.input;
    for (int i = 0; i < STREAM_COUNT; i++) process->output[i].watch.fd = child.output[i];
  }
  process->started = true;
  process->worker = command->program != PROGRAM_COMMAND;
  process->tends_files = command_tends_files(command);
  process->tethered = command->tethered;
  process->terminal = process->output[STDOUT].terminal = command->terminal;
  if (command->timeout_ms) process->timeout_at_ms = monotonic_ms() + command->timeout_ms;
  process->timeout_rests = command->timeout_ms && command->timeout_rests;
  for (char **word = command->argv; *word && buffer_length(&process->label) < MAX_LABEL_BYTES; word++) {
    buffer_append(&process->label, *word, strnlen(*word, MAX_LABEL_BYTES - buffer_length(&process->label)));
    put_u8(&process->label, '\0');
  }
  process_touch(process);
  return 0;
}

void process_signal(struct process *process, int number) {
  if (process->exited) return;  // its pid may be another's by now
  if (process->pid > 0) {
    // A child that has not yet made its session has no group of its own.
    if (kill(-process->pid, number) < 0) kill(process->pid, number);
    if (number == SIGKILL && !process->presumed_dead_at_ms)
      process->presumed_dead_at_ms = monotonic_ms() + KILL_PATIENCE_MS;
  } else if (number == SIGHUP || number == SIGINT || number == SIGQUIT || number == SIGKILL || number == SIGTERM) {
    process_exited(process, (struct exit_status){.signal = (uint8_t)number});
  }
}

void process_resize(struct process *process, struct winsize size) {
  process->size = size;
  int master = process->output[STDOUT].watch.fd;
  if (process->terminal && master >= 0) ioctl(master, TIOCSWINSZ, &size);
}

void process_exited(struct process *process, struct exit_status exit) {
  process->exited = true;
  process->exit.code = exit.code;
  process->exit.signal = exit.signal;
  watch_close(&process->input);
  for (int i = 0; i < STREAM_COUNT; i++) stream_mark_exit(&process->output[i]);
  process_touch(process);
}

void processes_rest_timeouts(bool paused) {
  uint64_t now = monotonic_ms();
  FOR_EACH(process, &processes, struct process, in_all) {
    if (!process->timeout_rests || paused == !process->timeout_at_ms) continue;
    if (paused) process->timeout_left_ms = process->timeout_at_ms - MIN(now, process->timeout_at_ms);
    process->timeout_at_ms = paused ? 0 : now + process->timeout_left_ms;
    process_touch(process);
  }
}

bool processes_reap(void) {
  int status;
  pid_t pid;
  while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
    if (WIFSTOPPED(status)) {
      grip_take_stop(pid, status);
      continue;
    }
    struct exit_status exit = {0};
    if (WIFSIGNALED(status)) exit.signal = (uint8_t)WTERMSIG(status);
    else exit.code = (uint8_t)WEXITSTATUS(status);
    FOR_EACH(process, &processes, struct process, in_all) {
      if (process->pid != pid || process->exited) continue;
      oom_judge(process, exit);
      process_exited(process, exit);
    }
  }
  return pid == 0;
}

static bool unclaimed(const struct process *process) {
  return process != main_process && process_finished(process) && list_empty(&process->attachments);
}

static void forget_oldest_unseen(void) {
  size_t count = 0;
  FOR_EACH(process, &processes, struct process, in_all) count += unclaimed(process);
  FOR_EACH(process, &processes, struct process, in_all) {
    if (count > MAX_UNSEEN && unclaimed(process)) {
      destroy(process);
      count--;
    }
  }
}

// The kernel does the rest: SIGHUP for a terminal's session, and for pipes an end of input and SIGPIPE.
static void hang_up(struct process *process) {
  process->seen = true;
  watch_close(&process->input);
  for (int i = 0; i < STREAM_COUNT; i++) watch_close(&process->output[i].watch);
}

static void settle(struct process *process) {
  if (!process->exited && !process->exit.timed_out && deadline_passed(process->timeout_at_ms)) {
    process->exit.timed_out = true;
    process_signal(process, SIGKILL);
  }
  if (!process->exited && deadline_passed(process->presumed_dead_at_ms))
    process_exited(process, (struct exit_status){.signal = SIGKILL});
  attachments_expire(process);
  for (int i = 0; i < STREAM_COUNT; i++) {
    struct stream *stream = &process->output[i];
    if (process->exited) {
      // Followers are served between rounds, so that even they miss nothing of a last burst.
      while (stream_drain(stream, attachments_room(process, i)) > 0) attachments_send(process);
    }
    watch_for(&stream->watch, !process->exited && attachments_room(process, i) > 0 ? EPOLLIN : 0);
  }
  attachments_feed_input(process);
  attachments_send(process);

  if (process->worker && list_empty(&process->attachments)) process_signal(process, SIGKILL);
  if (process->tethered && list_empty(&process->attachments)) hang_up(process);
  if (!unclaimed(process)) return;
  if (process->seen || process->worker) destroy(process);
  else forget_oldest_unseen();
}

void processes_settle(void) {
  while (!list_empty(&touched)) {
    struct process *process = OWNER(touched.next, struct process, in_touched);
    list_remove(&process->in_touched);
    settle(process);
  }
}
