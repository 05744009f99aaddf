// User namespaces and their id maps.
#pragma once

#include "plan.h"

// fork, into new namespaces.
pid_t fork_into(unsigned long namespaces);

// As real root: writes a child's maps.
void ids_map(pid_t child, const struct id_maps *maps);
// As an ordinary user, in the new namespace: maps the one id that this user has.
void ids_map_own(const struct id_maps *maps);
// As real root: an empty user namespace with these maps, for an id-mapped mount.
int ids_open_namespace(const struct id_maps *maps);
