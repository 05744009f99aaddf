// The inner half's way from a fresh user and PID namespace to serving as the init of a finished box.
#pragma once

#include "../serve/serve.h"
#include "plan.h"

// `state` is -1 in a guest, and `disk` for a box whose files are in its folder.
__attribute__((noreturn)) void run_inner(struct plan *plan, struct service *service, int state, int disk);
