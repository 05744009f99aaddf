#include "top.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "../base/disk.h"
#include "../base/ids.h"
#include "../base/kernel.h"
#include "../base/layers.h"

#define MAX_LOWERS 500
#define FD_PATH_BYTES 32
// An entry takes a few. At the end of a chain of long links it could take half a million.
#define LOOKUPS_PER_ENTRY 32

// The client tells these from other failures.
#define FIND_STEP "find the folder %s"
#define MOUNT_STEP "mount the layers"
#define ENTRIES_STEP "make more entries"
#define COPY_STEP "copy more from the layers"

struct top top;

struct site {
  struct place place;
  int disk;  // its mount, or AT_FDCWD
};

struct source {
  struct ids ids;
  struct site upper, work, lowers[MAX_LOWERS];
  size_t lower_count;
  bool has_upper, create;
};

void check_request(const struct frame *frame) {
  errno = EPROTO;
  if (frame->bad) die("receive a request");
}

static void spend(struct allowance *allowance, uint64_t count, const char *step) {
  errno = EDQUOT;
  if (count > allowance->most - allowance->spent) die("%s", step);
  allowance->spent += count;
}

void spend_entry(void) { spend(&top.entries, 1, ENTRIES_STEP); }
void spend_lookups(uint64_t count) { spend(&top.lookups, count, ENTRIES_STEP); }
void spend_copied_bytes(uint64_t count) { spend(&top.copied_bytes, count, COPY_STEP); }

static struct site take_site(struct frame *frame) {
  struct place place = place_take(frame);
  return (struct site){.place = place, .disk = *place.disk ? disk_open(place.disk) : AT_FDCWD};
}

static void take_source(struct frame *frame, struct source *source) {
  source->ids = ids_take(frame);
  top.entries.most = take_u64(frame);
  top.lookups.most = top.entries.most * LOOKUPS_PER_ENTRY;
  top.copied_bytes.most = take_u64(frame);
  source->work = source->upper = take_site(frame);
  source->has_upper = *source->upper.place.folder;
  source->create = take_u8(frame);
  source->work.place.folder = take_text(frame);
  source->lower_count = take_u32(frame);
  if (source->lower_count > MAX_LOWERS || (!source->has_upper && !source->lower_count)) frame->bad = true;
  for (size_t i = 0; !frame->bad && i < source->lower_count; i++) source->lowers[i] = take_site(frame);
  check_request(frame);
}

static unsigned rules_for(const struct site *site) { return *site->place.disk ? STAY_IN_ROOT | NO_SYMLINKS : 0; }

static int open_site(const struct site *site) {
  return open_resolving(site->disk, site->place.folder, O_RDONLY | O_DIRECTORY, 0, rules_for(site));
}

// Returns whether it was missing. It goes to the box's root, whom real root must name by the host's number.
static bool make_site(const struct site *site, const struct ids *ids) {
  SCOPED_FD existing = open_site(site);
  if (existing >= 0 || errno != ENOENT) return false;
  unsigned uid = 0, gid = 0;
  if (ids->scheme == IDS_SHIFTED && (sscanf(ids->maps.uids, "0 %u", &uid) != 1 || sscanf(ids->maps.gids, "0 %u", &gid) != 1))
    die("map user ids");
  char name[PATH_MAX];
  SCOPED_FD parent = make_parent(site->disk, site->place.folder, rules_for(site), name);
  bool made = parent >= 0 && mkdirat(parent, name, 0755) == 0;
  if (made ? ids_are_many(ids) && fchownat(parent, name, uid, gid, AT_SYMLINK_NOFOLLOW) < 0 : errno != EEXIST)
    die("make the folder %s", site->place.folder);
  return made;
}

// Returns whether the upper is new.
static bool make_sites(const struct source *source) {
  bool made = source->create && make_site(&source->upper, &source->ids);
  if (source->has_upper && source->lower_count) make_site(&source->work, &source->ids);
  return made;
}

// An overlay takes only mounts of its own namespace. Paths start beneath whatever is put on the root, so this hides nothing.
static void attach(int mount) { MUST(syscall(NR_MOVE_MOUNT, mount, "", AT_FDCWD, "/", MOVE_FROM_FD), "attach a mount"); }

// Moves into a small filesystem with a folder to mount on, and an empty one.
static void enter_scratch(void) {
  const char *step = "make a mount point";
  SCOPED_FD context = (int)MUST(syscall(NR_FSOPEN, "tmpfs", NEW_CLOSE_ON_EXEC), "%s", step);
  MUST(syscall(NR_FSCONFIG, context, CONFIG_CREATE, NULL, NULL, 0), "%s", step);
  SCOPED_FD scratch = (int)MUST(syscall(NR_FSMOUNT, context, NEW_CLOSE_ON_EXEC, 0), "%s", step);
  attach(scratch);
  if (fchdir(scratch) < 0 || mkdir("point", 0700) < 0 || mkdir("empty", 0700) < 0) die("%s", step);
}

static char *path_to(int fd, char path[static FD_PATH_BYTES]) {
  snprintf(path, FD_PATH_BYTES, "/proc/self/fd/%d", fd);
  return path;
}

// An overlay's top folder is its upper's alone, which nothing copies up.
static void take_after(const char *lower, int upper) {
  struct stat status;
  if (stat(lower, &status) < 0 || fchown(upper, status.st_uid, status.st_gid) < 0 ||
      fchmod(upper, status.st_mode & 07777) < 0 || futimens(upper, (struct timespec[]){status.st_atim, status.st_mtim}) < 0)
    die("copy the top folder of the layers");
}

static void open_overlay(const struct source *source, bool upper_is_new) {
  static char texts[MAX_LOWERS + 2][FD_PATH_BYTES], *lowers[MAX_LOWERS + 1], empty[] = "empty";
  MUST(unshare(CLONE_NEWNS), "create namespaces");
  MUST(mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL), "keep mounts from the host");
  for (size_t i = 0; i < source->lower_count; i++) {
    const struct site *site = &source->lowers[i];
    if (*site->place.disk) attach(site->disk);
    lowers[i] = path_to(MUST(open_site(site), "open the image layer %s", site->place.folder), texts[i]);
  }
  const char *upper = NULL, *work = NULL;
  if (source->has_upper) {
    if (*source->upper.place.disk) attach(source->upper.disk);
    top.store = MUST(open_site(&source->upper), FIND_STEP, source->upper.place.folder);
    upper = path_to(top.store, texts[MAX_LOWERS]);
    work = path_to(MUST(open_site(&source->work), "open the overlay's work folder"), texts[MAX_LOWERS + 1]);
    if (upper_is_new) take_after(lowers[0], top.store);
    // Without xattrs an overlay still mounts, and fails only when it comes to mark a folder.
    if (fgetxattr(top.store, "user.overlay.opaque", NULL, 0) < 0 && errno == ENOTSUP) die(MOUNT_STEP);
  } else if (source->lower_count == 1) {
    lowers[1] = empty;
  }
  ids_become_root(&source->ids);
  enter_scratch();
  const char *layers = layers_open(lowers);
  if (!(upper ? layers_mount(layers, upper, work, "point", false) : layers_mount_view(layers, "point"))) die(MOUNT_STEP);
  top.fd = MUST(open("point", O_RDONLY | O_DIRECTORY | O_CLOEXEC), "open the layers");
  if (!upper) top.store = top.fd;
}

void top_open(struct frame *frame) {
  static struct source source;
  take_source(frame, &source);
  const struct ids *ids = &source.ids;
  top.privileged = ids->scheme != IDS_HOST || geteuid() == 0;

  // Real root has more rights outside the id map, and anyone else inside it.
  if (ids->scheme != IDS_SHIFTED) ids_enter(ids);
  bool upper_is_new = make_sites(&source);
  if (!source.lower_count) top.store = top.fd = MUST(open_site(&source.upper), FIND_STEP, source.upper.place.folder);
  if (ids->scheme == IDS_SHIFTED) ids_enter(ids);
  if (source.lower_count) open_overlay(&source, upper_is_new);
  else ids_become_root(ids);

  // Every path is also opened so that it cannot leave the tree, which is all that holds where there is no id map.
  if (top.privileged && (fchdir(top.fd) < 0 || (chroot(".") < 0 && ids->scheme != IDS_HOST))) die("enter the tree");
  MUST(prctl(PR_SET_DUMPABLE, 0), "shield the keeper");
  close_from_but(3, (int[]){top.fd, top.store}, 2);
}
