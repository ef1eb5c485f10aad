// Works for about a second, and with an argument keeps 4,000 bytes each millisecond until its end.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ROUNDS = 1000, BYTES = 4000 };
void *kept[ROUNDS];

int main(int count, char **arguments) {
  (void)arguments;
  for (int round = 0; round < ROUNDS; round++) {
    kept[round] = memset(malloc(BYTES), 1, BYTES);
    usleep(1000);
    if (count == 1) free(kept[round]);
  }
  for (int round = 0; count > 1 && round < ROUNDS; round++) free(kept[round]);
  usleep(15000);
  return 0;
}
