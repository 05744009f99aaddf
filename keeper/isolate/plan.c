#include "plan.h"

#include <errno.h>
#include <unistd.h>

#include "../base/wire.h"

static size_t take_count(struct frame *frame) {
  size_t count = take_u32(frame);
  if (count > frame->left) die("read the plan");
  return count;
}

static void take_machine(struct frame *frame, struct machine_plan *machine) {
  machine->qemu_argv = take_texts(frame);
  machine->files_argv = take_texts(frame);
  machine->memory_bytes = take_u64(frame);
  machine->boot_timeout_ms = take_u32(frame);
  machine->guest = take_blob(frame, &machine->guest_bytes);
  if (!machine->qemu_argv[0] || !machine->files_argv[0]) frame->bad = true;
}

void plan_take_paths(struct frame *frame, struct plan *plan) {
  plan->path_count = take_count(frame);
  plan->paths = allocate((plan->path_count + 1) * sizeof *plan->paths);
  for (size_t i = 0; i < plan->path_count; i++) {
    plan->paths[i].path = take_text(frame);
    plan->paths[i].flags = take_u32(frame);
  }
}

struct plan *plan_take(struct frame *frame) {
  static struct plan plan;
  plan.home = take_text(frame);
  plan.folder = take_text(frame);
  plan.generation = take_u64(frame);
  plan.boot_id = take_text(frame);
  plan.flags = take_u32(frame);
  plan.ids = ids_take(frame);
  plan.host_root = take_u32(frame);
  plan.disk = take_text(frame);
  plan.hostname = take_text(frame);
  plan.max_processes = take_u32(frame);
  plan.command_processes = take_u32(frame);
  plan.memory_bytes = take_u64(frame);
  plan.layers = take_texts(frame);
  errno = EINVAL;
  plan.mount_count = take_count(frame);
  plan.mounts = allocate((plan.mount_count + 1) * sizeof *plan.mounts);
  for (size_t i = 0; i < plan.mount_count; i++) {
    struct planned_mount *mount = &plan.mounts[i];
    mount->source = place_take(frame);
    mount->target = take_text(frame);
    mount->changes = take_text(frame);
    size_t holder_number = take_u32(frame);
    if (holder_number > i) die("read the plan");
    mount->holder = holder_number ? &plan.mounts[holder_number - 1] : NULL;
    mount->path = take_text(frame);
    mount->text = take_text(frame);
    mount->flags = take_u32(frame);
    mount->maps = id_maps_take(frame);
  }
  plan_take_paths(frame, &plan);
  plan.ssh_agent = take_text(frame);
  plan.ssh_agent_relay = take_text(frame);
  plan.uid = take_u32(frame);
  plan.gid = take_u32(frame);
  plan.call = take_text(frame);
  plan.supervisor_socket = take_text(frame);
  plan.supervisor_argv = take_texts(frame);
  plan.supervisor_envp = take_texts(frame);
  if (plan.flags & PLAN_MACHINE) take_machine(frame, &plan.machine);
  if (frame->bad || frame->left || plan.ids.scheme == IDS_HOST) die("read the plan");
  return &plan;
}

struct plan *plan_receive(void) {
  static struct buffer storage;
  struct frame frame;
  // Stdout is /dev/null, which is all that the box may inherit.
  if (!frame_receive(STDIN_FILENO, &storage, &frame) || dup2(STDOUT_FILENO, STDIN_FILENO) < 0) die("receive the plan");
  return plan_take(&frame);
}
