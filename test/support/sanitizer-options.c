// A keeper is launched with no environment, so its sanitizers' options are linked in.
const char *__asan_default_options(void);
const char *__asan_default_options(void) { return "detect_stack_use_after_return=1:strict_string_checks=1"; }
