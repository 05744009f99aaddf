// Stands in for QEMU, and joins the machine's port to a socket on which a test plays the guest.
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { PORT = 4 };

static int copy(int from, int to) {
  static char bytes[65536];
  for (ssize_t count; (count = read(from, bytes, sizeof bytes)) > 0;)
    if (write(to, bytes, count) != count) break;
  return 0;
}

int main(int count, char **words) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  int prefix = strlen(words[0]) - strlen("/bin/qemu");
  snprintf(address.sun_path, sizeof address.sun_path, "%.*s/share/qemu/guest", prefix, words[0]);
  puts("False QEMU \033[2Jstarts");
  fflush(stdout);
  int guest = socket(AF_UNIX, SOCK_STREAM, 0);
  if (connect(guest, (struct sockaddr *)&address, sizeof address) < 0) return 1;
  return fork() ? copy(guest, PORT) : copy(PORT, guest);
}
