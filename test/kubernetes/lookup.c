// Prints a name's first address. It is built with musl, whose resolver knows only UDP.
#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>

int main(int count, char **words) {
  struct addrinfo *found;
  if (getaddrinfo(words[1], NULL, NULL, &found) != 0) return 1;
  puts(inet_ntoa(((struct sockaddr_in *)found->ai_addr)->sin_addr));
}
