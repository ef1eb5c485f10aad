// Works for about a second. With an argument it keeps 4,000 bytes a round until its end; with two it is slower.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ROUNDS = 1000, BYTES = 4000 };
void *kept[ROUNDS];
void *(*volatile allocate)(size_t);

int main(int count, char **arguments) {
  (void)arguments;
  // As Python does. At a fixed address, that makes a stub in this program the address of malloc.
  allocate = malloc;
  for (int round = 0; round < ROUNDS; round++) {
    kept[round] = memset(allocate(BYTES), 1, BYTES);
    usleep(count > 2 ? 3000 : 1000);
    if (count == 1) free(kept[round]);
  }
  for (int round = 0; count > 1 && round < ROUNDS; round++) free(kept[round]);
  usleep(15000);
#ifdef TEARDOWN_SECONDS
  sleep(TEARDOWN_SECONDS);
#endif
  return 0;
}
