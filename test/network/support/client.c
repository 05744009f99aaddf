// client HOST PORT 4|6 block|poll: sends a line from a second thread, and prints the answer.
#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static void *talk(void *argument) {
  char **words = argument, answer[64] = "";
  struct addrinfo hints = {.ai_family = *words[3] == '6' ? AF_INET6 : AF_INET, .ai_socktype = SOCK_STREAM}, *found;
  if (getaddrinfo(words[1], words[2], &hints, &found)) return "no address";
  int fd = socket(found->ai_family, SOCK_STREAM | (*words[4] == 'p' ? SOCK_NONBLOCK : 0), 0);
  if (connect(fd, found->ai_addr, found->ai_addrlen) < 0 && errno != EINPROGRESS) return strerror(errno);
  poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
  if (write(fd, "ping", 4) < 0) return strerror(errno);
  poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1);
  return read(fd, answer, sizeof answer - 1) < 0 ? strerror(errno) : strdup(answer);
}

int main(int count, char **words) {
  pthread_t thread;
  void *outcome;
  return count != 5 || pthread_create(&thread, NULL, talk, words) || pthread_join(thread, &outcome) || puts(outcome) < 0;
}
