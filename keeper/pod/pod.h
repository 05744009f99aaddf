// The keeper as PID 1 of a container that Kubernetes has made. It has no outer half, and no rights beyond those that Pod
// Security's "baseline" allows. docs/architecture.md says how the Pod's parts fit.
#pragma once

// These are left in a folder that the Pod's door takes them from, before anything of the box runs.
#define POD_SOCKET "socket"
#define POD_LEDGER "ledger"
#define POD_REPORT "report"

// `plan` is one frame, in hex. src/box/drivers/kubernetes/plan.ts is its twin.
int run_pod(char *plan);
// For the door: answers the one request on stdin, about the keeper whose files are in that folder.
int run_errand(const char *folder);
