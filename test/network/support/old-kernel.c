// old-kernel [taken] COMMAND…: runs a command as on a kernel with no Landlock, no WAIT_KILLABLE_RECV and no
// PIDFD_THREAD. With "taken", as under a container runtime that has a seccomp listener of its own.
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(verdict) BPF_STMT(BPF_RET | BPF_K, verdict)
#define REFUSE_FLAG(call, flag) \
  BPF_JUMP(BPF_JMP | BPF_JEQ, call, 0, 4), LOAD(args[1]), BPF_JUMP(BPF_JMP | BPF_JSET, flag, 0, 1), \
      RETURN(SECCOMP_RET_ERRNO | EINVAL), RETURN(SECCOMP_RET_ALLOW)

int main(int count, char **words) {
  struct sock_filter filter[] = {
      LOAD(nr),
      REFUSE_FLAG(SYS_seccomp, 32),
      REFUSE_FLAG(SYS_pidfd_open, 0x80),
      BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_landlock_create_ruleset, 0, 1),
      RETURN(SECCOMP_RET_ERRNO | ENOSYS),
      RETURN(SECCOMP_RET_ALLOW),
  };
  struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
  int taken = count > 2 && strcmp(words[1], "taken") == 0, status = 0;
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, taken ? SECCOMP_FILTER_FLAG_NEW_LISTENER : 0, &program) < 0) return 99;
  // The parent stays, to hold the listener open.
  if (fork() == 0) return execvp(words[1 + taken], words + 1 + taken);
  wait(&status);
  return WEXITSTATUS(status);
}
