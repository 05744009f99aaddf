// Getting a supervisor for a box that has asked for one. This is the outer half's work.
#pragma once

#include "plan.h"

// Tells the owner, or for a box that has none the home's shared supervisor, which is started if need be. It never
// waits, and a failure is not reported: the box asks again.
void summon_supervisor(const struct plan *plan);
