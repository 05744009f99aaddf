// The host's side of each planned mount: a detached copy with its final flags.
#pragma once

#include "plan.h"

void sources_open(struct plan *plan);
void sources_close(struct plan *plan);
