// A keeper is launched with no environment, so its sanitizers' options are linked in.
const char *__asan_default_options(void);
const char *__asan_default_options(void) { return "detect_stack_use_after_return=1:strict_string_checks=1"; }

// The check for leaks stops its process with SIGSTOP, and waits for ever if a SIGCONT cancels that. `kill` and `destroy`
// exit with a box's lock, and a rival sends SIGCONT to whoever has it.
static int exits_with_lock;

__attribute__((constructor)) static void note_mode(int count, char **words) {
  exits_with_lock = count > 1 && (!__builtin_strcmp(words[1], "kill") || !__builtin_strcmp(words[1], "destroy"));
}

int __lsan_is_turned_off(void);
int __lsan_is_turned_off(void) { return exits_with_lock; }
