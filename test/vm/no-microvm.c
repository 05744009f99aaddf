// Stands at PREFIX/bin/qemu, before the real one at PREFIX/lib/qemu, and fails if it is asked for a microvm.
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int count, char **words) {
  for (int i = 1; i < count; i++) {
    if (strncmp(words[i], "microvm", strlen("microvm")) != 0) continue;
    puts("No microvm");
    return 1;
  }
  memcpy(words[0] + strlen(words[0]) - strlen("bin/qemu"), "lib", strlen("lib"));
  execv(words[0], words);
  perror(words[0]);
  return 1;
}
