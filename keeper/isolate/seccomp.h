// System call filters. All need CAP_SYS_ADMIN in the box's namespace, and so leave setuid programs working.
#pragma once

#include <stdbool.h>

// Closes the parts of the kernel that namespaces do not divide, and the ways to make more namespaces. `notices` gets
// the descriptor on which each connect() is reported, or -1 if that cannot be had. So is each chmod that sets a setuid
// or setgid bit, if setuid/change.h has places for those.
bool seccomp_confine(int *notices);
// The same, but it fails without `notices`, and they are of all that pod/loans.h and pod/resolver.h answer too.
bool seccomp_confine_pod(int *notices);
// Like the first, but no connect() is reported, nor anything if `notices` is null.
bool seccomp_confine_helper(int *notices);
// Whether this process is under that filter.
bool seccomp_is_confined(void);

// Refuses to give any file a setuid or setgid bit, other than by a call that is reported.
bool seccomp_forbid_setuid_files(void);
